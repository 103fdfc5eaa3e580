# For plot.py --alias-yaml. Only what a mapping lists is drawn, and in its order.
dataset:
  Salient: Salient objects
  Camouflaged: Camouflaged objects
method:
  Baseline: Baseline
  Strong: Strong$_{R50}$
  Ours: Ours
