"""One file a command: parse, call, print. Heavy libraries load only when one runs, so that help is instant."""

import io
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from contextvars import copy_context
from typing import NoReturn

import click

from czsl import __version__
from czsl.api.calls import public_call
from czsl.cli import (
    check,
    confirm,
    data,
    doctor,
    experiments,
    export,
    housekeeping,
    launch,
    logs,
    methods,
    model,
    output,
    report,
    search,
    train,
    ui,
)
from czsl.errors import CzslError
from czsl.lazy import FROM_CLI

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def czsl() -> None:
    """Tune continual zero-shot learning methods, and tell a gain from noise."""


for module in (search, confirm, export, train, check, methods, logs, report, ui, launch, data, doctor):
    czsl.add_command(module.command)
for command in (
    experiments.compare,
    experiments.sweep,
    experiments.experiment,
    model.predict,
    model.evaluate,
    model.learn,
    model.register,
    housekeeping.list_,
    housekeeping.remove,
):
    czsl.add_command(command)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without ± must not lose a result
    output.show_log()
    with redirect_stdout(output.Forgiving(sys.stdout)), redirect_stderr(output.Forgiving(sys.stderr)):
        code = copy_context().run(_exit_code, arguments)
        sys.stdout.flush()
    sys.exit(code)


def _exit_code(arguments: Sequence[str] | None) -> int:
    FROM_CLI.set(True)
    try:
        with public_call():
            return czsl.main(arguments, "czsl", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort as abort:
        if isinstance(abort.__cause__, EOFError):  # click takes a file that ends too soon for Ctrl-D
            output.note(
                f"Error: a file ends too soon ({abort.__cause__}). Check whether that file is empty or incomplete."
            )
            return 1
        output.note("Interrupted. The finished runs are saved. Run the same command again to resume.")
        return INTERRUPTED
    except CzslError as error:
        output.note(f"Error: {error}")
        return error.exit_code
