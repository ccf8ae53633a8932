"""Studies built from several jobs."""
