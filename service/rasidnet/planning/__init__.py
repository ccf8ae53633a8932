"""Job specs, expanded into variants and validated into a plan."""
