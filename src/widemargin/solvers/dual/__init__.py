"""One solver for the dual of every kernel SVM."""
