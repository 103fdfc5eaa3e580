# PASCAL VOC. A method's path is a directory of files such as comp4_det_test_aeroplane.txt.
# Results on 2007 are published as AP11, and those from 2010 on as AP.
VOC2007:
  task: detection
  format: voc
  path: data/VOCdevkit/VOC2007/Annotations
  image_set: data/VOCdevkit/VOC2007/ImageSets/Main/test.txt
VOC2012:
  task: detection
  format: voc
  path: data/VOCdevkit/VOC2012/Annotations
  image_set: data/VOCdevkit/VOC2012/ImageSets/Main/val.txt
