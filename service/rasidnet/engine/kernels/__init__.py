"""JIT compilation, SIMD primitives and the forward and backward passes."""
