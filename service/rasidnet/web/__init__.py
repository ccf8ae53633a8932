"""The read-only dashboard and its HTTP API. It reads jobs through `Client` only."""
