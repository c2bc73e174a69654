"""Mapping a GGUF file, and checking its header."""
