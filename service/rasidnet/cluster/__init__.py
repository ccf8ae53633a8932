"""Submission, the broker, queue balancing, job status and health checks."""
