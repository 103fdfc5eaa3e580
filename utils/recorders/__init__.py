"""Writers and readers of result files. They depend on `results.py`, and never on a task."""
