"""The program. A command's work is imported only when it runs, so that `--help` loads no NumPy."""

from __future__ import annotations

import re
import warnings
from importlib import import_module
from typing import Any

import click

from widemargin.cli.arguments import COMMANDS, examples, importing
from widemargin.cuda import NoGpuError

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
        with importing():
            module = import_module(f"widemargin.cli.originals.{str(self.name).replace('-', '_')}")
        ctx.exit(module.main(ctx.args))


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("From a table to a model"):
            formatter.write_dl([(str(each.name), each.get_short_help_str(80)) for each in COMMANDS])
        with formatter.section("In place of LIBSVM and LIBLINEAR"):
            formatter.write_dl(list(_ORIGINAL_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Runs a command. What is wrong with its input is said in one line, and so is each warning."""
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"Warning: {_one_line(message)}", err=True)
                return super().invoke(ctx)
        except click.UsageError as error:
            advice = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
            raise click.UsageError(_one_line(error.format_message()).rstrip(".") + f".{advice}") from error
        except BrokenPipeError:
            raise  # the reader has left, as `head` does: click ends quietly
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else _one_line(error)
            raise click.ClickException(cause) from error
        except (ValueError, ImportError, MemoryError, NoGpuError) as error:
            raise click.ClickException(_one_line(error) or type(error).__name__) from error


def _one_line(message: object) -> str:
    """scikit-learn quotes a failed fit's traceback, of which the last line is enough."""
    return " ".join(re.sub(r"Traceback \(most recent call last\):\n( .*\n)*", "", str(message)).split())


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[*COMMANDS, *map(_Original, _ORIGINAL_COMMANDS)],
    epilog=examples(
        "demo",
        "train flowers.csv --target species -o flowers.wm",
        "predict flowers.wm new.csv -o predictions.csv",
        "svm-train -c 8 -g 0.5 heart_scale",
    ),
)
@click.version_option(package_name="widemargin")
def main() -> None:
    """Fast, exact support vector machines."""
