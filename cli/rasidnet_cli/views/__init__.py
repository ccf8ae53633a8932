"""Terminal output for each of the library's records."""
