# ChaLearn gestures for online detection: a file of `class,start,end` lines for each sequence.
Chalearn:
  task: action
  path: data/Chalearn/Label
  num_classes: 20
  class_names: data/Chalearn/Actions.csv
  # sequences: data/Chalearn/test.txt  # if Label also contains the training sequences
