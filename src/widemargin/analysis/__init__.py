"""What the multipliers of a fitted model say about its training rows."""
