"""Step rules: each minimises the training ARV of a network of fixed topology."""
