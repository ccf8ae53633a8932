"""Sparse networks of product and sigmoidal units: the parts of the `hybrid` method."""
