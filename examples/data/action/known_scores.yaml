# Invented numbers, in the place of a paper's.
Earlier work:
  BOD_F1@0: 0.71
  BOD_F1@0.4: 0.66
  BOD_F1@0.8: 0.41
  NTtoD@0: 0.39
  Latency_F1: 0.62
  Point_F1: {x: [-20, -15, -10, -5, 0], y: [0.05, 0.15, 0.3, 0.5, 0.68]}
