"""LIBSVM's and LIBLINEAR's files, to and from arrays and plain models."""
