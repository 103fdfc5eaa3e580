"""The frame that all tasks share. Nothing here knows a task."""
