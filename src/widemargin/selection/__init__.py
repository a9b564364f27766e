"""Search and cross-validation with scikit-learn's interfaces, in which the fits of an SVM share their work."""
