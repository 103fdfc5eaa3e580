# Breakfast in MS-TCN's layout. A method's path is a directory with split_1 to split_4.
# Published results score every label as an action, which the default `background` does too.
Breakfast:
  task: action
  format: framewise
  path: data/breakfast/groundTruth
  sequences:
    split_1: data/breakfast/splits/test.split1.bundle
    split_2: data/breakfast/splits/test.split2.bundle
    split_3: data/breakfast/splits/test.split3.bundle
    split_4: data/breakfast/splits/test.split4.bundle
