"""Parsers and ``pred_*`` options for the file conventions that several tasks share."""
