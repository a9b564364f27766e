"""The work of each command for tables: a module with `run`, which `arguments` calls."""
