"""Faults that every command reports alike."""


class StartupError(Exception):
    """A command cannot start. The message is one line for whoever ran it."""
