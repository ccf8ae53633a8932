"""This release's number. The build reads it from here."""

RELEASE = "0.2.0"
