"""Reads and writes files: bytes, archives, images, JSON, YAML and text tables."""
