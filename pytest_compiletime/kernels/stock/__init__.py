"""The cache of a precompiled run for stock `@njit` and `@cuda.jit`, keyed by the bundled compiler's fingerprint."""
