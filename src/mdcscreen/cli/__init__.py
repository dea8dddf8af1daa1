"""The command line. Each command is a module here, and imports the library only when it runs."""

import atexit
import gc
import io
import re
import sys
from importlib import import_module
from typing import NoReturn

import click

from mdcscreen import __version__
from mdcscreen.errors import InputError, MissingExtraError

COMMANDS = ["screen", "test", "compare", "simulate", "reproduce"]
# Parameters of the library whose flag has another name.
_FLAG_BY_PARAMETER = {"y": "target", "draws": "stability"}
# Imports and compilation allocate many long-lived objects, so frequent collection only costs time.
_GC_THRESHOLD = 100_000


class _CommandGroup(click.Group):
    """Imports commands lazily, and reports a user error as one line with exit status 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args or ["--help"])
        except click.UsageError as error:
            _exit_with_error(f"{error.format_message()} See 'mdcscreen --help'.")

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # A pipe's default may not encode all names.
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except click.UsageError as error:
            _exit_with_error(
                f"{error.format_message()} See '{(error.ctx or ctx).command_path} --help'."
            )
        except (InputError, MissingExtraError, ArithmeticError) as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "")
            _exit_with_error(_replace_parameters_with_flags(str(error), command))
        except BrokenPipeError:
            raise  # Click exits silently, as `| head` requires.
        except OSError as error:
            sys.stdout = io.StringIO()  # Otherwise Python flushes it again at exit.
            _exit_with_error(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        except MemoryError:
            _exit_with_error(
                "out of memory; try fewer threads (--n-jobs), or a format that is read in blocks"
            )
        except KeyboardInterrupt:
            _exit_with_error("interrupted", status=130)


def _replace_parameters_with_flags(message: str, command: click.Command | None) -> str:
    """Replace each parameter name in backticks in `message` with its flag in `command`."""
    flags = {flag for option in (command.params if command else ()) for flag in option.opts}

    def to_flag(match: re.Match[str]) -> str:
        flag = "--" + _FLAG_BY_PARAMETER.get(match[1], match[1]).replace("_", "-")
        return flag if flag in flags else match[0]

    return re.sub(r"`(\w+)`", to_flag, message)


def _exit_with_error(message: str, status: int = 2) -> NoReturn:
    from mdcscreen.results.output.text import escape_control_characters

    click.echo(f"mdcscreen: {escape_control_characters(' '.join(message.splitlines()))}", err=True)
    sys.exit(status)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mdcscreen")
def main() -> None:
    """Find the columns that matter for a response's mean or quantiles.

    \b
    Start with:  mdcscreen screen data.csv --target NAME
    """
