# COCO val2017. A method's path is its results file.
COCO:
  task: detection
  format: coco
  path: data/coco/annotations/instances_val2017.json
COCO-masks:
  task: detection
  format: coco
  path: data/coco/annotations/instances_val2017.json
  iou_type: segm
