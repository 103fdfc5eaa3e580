# ActivityNet 1.3, temporal action localisation.
ActivityNet:
  task: action
  format: activitynet
  path: data/ActivityNet/activity_net.v1-3.min.json
  subset: validation
