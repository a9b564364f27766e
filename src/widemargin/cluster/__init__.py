"""The same solvers over rows that stay on a Dask cluster. Dask does all the scheduling and transport.

No task changes its inputs, so Dask can work out again whatever a lost worker held.
"""
