"""Matplotlib figures: layout, style, and the modes that apply to every task."""
