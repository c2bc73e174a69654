"""Sayso's own CPU kernels, which `native/` holds, as nodes of a graph.

Each function that makes a node returns None where no kernel applies. The caller then builds the plain graph.
"""
