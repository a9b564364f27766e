"""Between a table and a model: what its columns are, which estimator and folds suit it, and the scores."""
