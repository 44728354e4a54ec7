"""Results go to standard output, and progress to standard error. No text is ever read as markup."""

import json
import logging
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click


def say(text: str = "") -> None:
    click.echo(text, sys.stdout)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # a progress bar, if one is showing, stays below it


def show_log() -> None:
    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())

    logger = logging.getLogger("czsl")
    logger.handlers, logger.propagate = [Notes()], False
    logger.setLevel(logging.INFO)


@contextmanager
def answer(as_json: bool) -> Iterator[dict[str, Any]]:
    """Yields the JSON object to fill. With --json it is all that reaches standard output."""
    record: dict[str, Any] = {}
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        yield record
    if as_json:
        say(json.dumps(record, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        grid.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(grid)  # a cut number would mislead


@contextmanager
def progress_bar(label: str, log_tenths: bool = False) -> Iterator[Callable[[float, int], None]]:
    """It shows on a terminal only. Elsewhere, `log_tenths` prints a line for each tenth."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "left:", TimeRemainingColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=1,
        speed_estimate_period=86_400,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=None)

        def show(done: float, total: int) -> None:
            if log_tenths and not console.is_terminal and 10 * done // total > 10 * bar.tasks[0].completed // total:
                note(f"{label}: {done:,.0f} of {total:,}")
            if total != bar.tasks[0].total or done == 0:
                bar.reset(task, total=total, completed=int(done))
            bar.update(task, completed=done)

        yield show


def command_line(*words: object) -> str:
    """As the user can type it: `czsl` is on the PATH only where its environment is active."""
    import shutil
    from pathlib import Path

    program = Path(sys.executable).with_name("czsl")
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    return shlex.join(["czsl" if shutil.which("czsl") else str(program), *map(str, words)])
