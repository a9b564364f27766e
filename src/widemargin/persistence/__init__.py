"""Models outside the process that fitted them: model files, other libraries' models, and a table's preprocessing."""
