"""Kernel values from rows: dense, sparse, precomputed and callable."""
