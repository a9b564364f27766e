"""scikit-learn's conventions: validation, parameters, fitted attributes and warnings."""
