"""Who spoke when: voices within short windows, clustered across them, and voted into turns."""
