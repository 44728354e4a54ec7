"""One file a command: parse, call, print. Heavy libraries load only when one runs, so that help is instant."""

import errno
import io
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from czsl import __version__
from czsl.cli import confirm, data, export, launch, output, predict, report, search, train, ui
from czsl.errors import CzslError

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def czsl() -> None:
    """Tune continual zero-shot learning methods, and tell a gain from luck."""


for module in (search, confirm, export, train, predict, report, ui, launch, data):
    czsl.add_command(module.command)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without ± must not lose a result
    output.show_log()
    try:
        sys.exit(czsl.main(arguments, "czsl", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        output.note("Interrupted. What had finished is saved: run the same command to go on.")
        sys.exit(INTERRUPTED)
    except CzslError as error:
        output.note(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = " The disk is full. What had finished is saved: make room, and run the same command." if full else ""
        output.note(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.{cure}")
        wrong_path = error.errno in (errno.EACCES, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS)
        sys.exit(2 if wrong_path else 1)
