"""`python -m widemargin` is the `widemargin` program."""

from widemargin.cli.main import main

if __name__ == "__main__":
    main(prog_name="widemargin")
