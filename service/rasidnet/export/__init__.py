"""Trained models: predicting with them, and writing them in forms that work without rasidnet."""
