"""The process that keeps the port: admission, downloads and the supervision of the worker."""
