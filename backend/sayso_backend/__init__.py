"""The backend: a gRPC front, and a worker process that runs the engine."""

from sayso_backend.moved import keep_importable

keep_importable()
