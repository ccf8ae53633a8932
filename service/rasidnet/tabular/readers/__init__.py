"""Reads files and in-memory data into typed columns.

`sources.open_table` opens any source as a `RawTable` of untyped cells. `table_loader.load_table` then
types the columns and selects the inputs and targets.
"""
