"""Compute buffers, and running graphs in them."""
