"""Tables in and out: CSV, TSV, Parquet and LIBSVM text, here or on a cluster."""
