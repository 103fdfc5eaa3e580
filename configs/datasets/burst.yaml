# BURST's three tasks. A method's path is its JSON file.
BURST:
  task: tracking
  format: burst
  path: data/burst/val/all_classes.json
BURST-exemplar:
  task: tracking
  format: burst
  path: data/burst/val/all_classes.json
  mode: exemplar_guided
BURST-open-world:
  task: tracking
  format: burst
  path: data/burst/val/all_classes.json
  mode: open_world
  subset: unknown
