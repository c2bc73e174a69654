"""The state of sequences: KV rows, snapshots and history."""
