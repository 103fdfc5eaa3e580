# DAVIS 2017, unsupervised. A method's path is a directory or zip with <sequence>/<frame>.png.
DAVIS:
  task: tracking
  format: davis
  path: data/DAVIS/Annotations_unsupervised/480p
  seqmap: data/DAVIS/ImageSets/2017/val.txt
  # The protocol of the challenge's official toolkit:
  # jf_matching: jf
  # max_detections: 20
