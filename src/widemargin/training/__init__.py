"""States each SVM as a problem, solves it, and returns a plain model that predicts."""
