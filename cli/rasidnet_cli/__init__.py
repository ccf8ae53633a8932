"""The command line. It parses and prints; `rasidnet.Client` does the work."""
