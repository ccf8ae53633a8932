"""SQLAlchemy tables and queries. Rows never leave this package; frozen records do."""
