"""The ggml binding, its devices, and copying weights to them."""
