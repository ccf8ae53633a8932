"""The Alembic revisions of the database schema."""

# Oldest first. Listed here so that checking a database does not need Alembic imported.
REVISIONS = ("0001", "0002")
VERSION_TABLE = "rasidnet_version"
