"""Model data, its computation graph and the predictor."""
