"""Built-in problems, and the data of a job for each seed."""
