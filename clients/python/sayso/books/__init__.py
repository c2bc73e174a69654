"""Audiobooks: a source is read into chapters, spoken in parts that are kept, and bound into files."""
