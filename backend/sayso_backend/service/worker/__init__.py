"""The disposable process that runs the engine."""
