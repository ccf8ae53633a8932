"""Training runs: the trainer, the batch executor, the lease heartbeat and the local pool."""
