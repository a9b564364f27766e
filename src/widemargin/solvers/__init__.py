"""The optimisers, and the certificates that they return."""
