"""Searching ranges of settings for the variant that does best, in rounds of ordinary jobs."""
