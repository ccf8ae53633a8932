"""Table readers, column types, encoding and splits."""
