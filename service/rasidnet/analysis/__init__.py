"""Statistics of seeded runs: arrays in, records out. Loading is in `results`, rendering in `reporting`."""
