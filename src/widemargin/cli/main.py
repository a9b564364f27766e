"""The list of commands. Each is imported only when it is called, so that `--help` loads no NumPy."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import click

# Each is the click command `command` of the module with its name.
_TABLE_COMMANDS = {
    "train": "Fit a model to a table, and say how good it is.",
    "predict": "Add a model's predictions to a table.",
    "tune": "Search for the best C and gamma.",
    "report": "Show the rows that matter, and those that look mislabelled.",
    "demo": "Draw the worked example and train on handwritten digits.",
    "compile": "Fill the compile cache ahead of time.",
}
# Each is `main(argv)` of a module in `originals`, which parses its own arguments as the original does.
_ORIGINAL_COMMANDS = {
    "svm-train": "LIBSVM's svm-train.",
    "svm-predict": "LIBSVM's svm-predict.",
    "svm-scale": "LIBSVM's svm-scale.",
    "svm-grid": "LIBSVM's grid.py.",
    "liblinear-train": "LIBLINEAR's train.",
    "liblinear-predict": "LIBLINEAR's predict.",
}


class _Original(click.Command):
    """A command of LIBSVM or LIBLINEAR, which gets its arguments untouched."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> None:
        module = import_module(f"widemargin.cli.originals.{str(self.name).replace('-', '_')}")
        ctx.exit(module.main(ctx.args))


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_TABLE_COMMANDS, *_ORIGINAL_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _TABLE_COMMANDS:
            command: click.Command = import_module(f"widemargin.cli.{cmd_name}").command
            return command
        return _Original(cmd_name) if cmd_name in _ORIGINAL_COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("From a table to a model"):
            formatter.write_dl(list(_TABLE_COMMANDS.items()))
        with formatter.section("In place of LIBSVM and LIBLINEAR"):
            formatter.write_dl(list(_ORIGINAL_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Runs a command. What is wrong with its input is said in one line, and so is each warning."""
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"Warning: {_one_line(message)}", err=True)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # the reader has left, as `head` does: click ends quietly
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else _one_line(error)
            raise click.ClickException(cause) from error
        except (ValueError, ImportError, MemoryError) as error:
            raise click.ClickException(_one_line(error) or type(error).__name__) from error


def _one_line(message: object) -> str:
    return " ".join(str(message).split())


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  widemargin demo
  widemargin train flowers.csv --target species -o flowers.wm
  widemargin predict flowers.wm new.csv -o predictions.csv
  widemargin svm-train -c 8 -g 0.5 heart_scale""",
)
@click.version_option(package_name="widemargin")
def main() -> None:
    """Fast, exact support vector machines."""
