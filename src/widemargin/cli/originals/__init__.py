"""The commands of LIBSVM and LIBLINEAR. Each is a module with `main(argv)`, and none imports scikit-learn."""
