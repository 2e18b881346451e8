"""These are Triton kernels in the real package."""
