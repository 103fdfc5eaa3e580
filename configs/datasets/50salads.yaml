# 50Salads in MS-TCN's layout. A method's path is a directory with split_1 to split_5.
# Published results score every label as an action, which the default `background` does too.
50Salads:
  task: action
  format: framewise
  path: data/50salads/groundTruth
  sequences:
    split_1: data/50salads/splits/test.split1.bundle
    split_2: data/50salads/splits/test.split2.bundle
    split_3: data/50salads/splits/test.split3.bundle
    split_4: data/50salads/splits/test.split4.bundle
    split_5: data/50salads/splits/test.split5.bundle
