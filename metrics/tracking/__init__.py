"""Multi-object tracking, on boxes and on masks."""
