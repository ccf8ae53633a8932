"""Networks, compiled kernels, optimisers and growth. Arrays in, a result out."""

# Increment when any seed's result changes. tests/engine/test_reproducibility.py enforces this.
ENGINE_VERSION = 2
