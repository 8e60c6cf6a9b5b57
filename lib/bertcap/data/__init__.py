"""Data sets, caption files and media, turned into one corpus table."""
