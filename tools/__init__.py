"""Small commands around eval.py and plot.py."""
