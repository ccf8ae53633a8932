"""Renders the records of `analysis` as text, Markdown, LaTeX, CSV, HTML and figures."""
