"""`python -m widemargin` is the `widemargin` program."""

from widemargin.cli.main import main

main(prog_name="widemargin")
