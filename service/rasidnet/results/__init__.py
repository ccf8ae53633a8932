"""Loading stored runs and histories, verification and data frames."""
