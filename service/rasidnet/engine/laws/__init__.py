"""Law networks: small formulas of powers, exponentials, logarithms and sines, in the user's own units."""
