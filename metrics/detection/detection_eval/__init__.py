"""``DetectionEval``: an outcome for every box, in 2D, bird's-eye view or 3D.

The interface and the rules follow github.com/mpitropov/detection_eval.
"""
