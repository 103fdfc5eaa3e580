# GTEA in MS-TCN's layout. A method's path is a directory with split_1 to split_4.
GTEA:
  task: action
  format: framewise
  path: data/gtea/groundTruth
  sequences:
    split_1: data/gtea/splits/test.split1.bundle
    split_2: data/gtea/splits/test.split2.bundle
    split_3: data/gtea/splits/test.split3.bundle
    split_4: data/gtea/splits/test.split4.bundle
