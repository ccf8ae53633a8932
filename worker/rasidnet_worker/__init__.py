"""The Celery worker: its task, and the supervisor that runs beside it."""
