"""A progress bar on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from czsl.lazy import import_rich

log = logging.getLogger(__name__)


@contextmanager
def progress_bar(
    label: str, log_tenths: bool = False, time_left: bool = True
) -> Iterator[Callable[[float, int], None]]:
    """Shows a progress bar on a terminal. Without one, `log_tenths` logs a line for each tenth."""
    import_rich()
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False)
    left = ["left:", TimeRemainingColumn()] if time_left else []
    columns: list[Any] = [label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), *left]
    shows = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    bar = Progress(
        *columns, console=console, transient=True, refresh_per_second=1, speed_estimate_period=86_400, disable=not shows
    )
    with bar:
        task = bar.add_task("", total=None)

        def show(done: float, total: int) -> None:
            if log_tenths and not shows and 10 * done // total > 10 * bar.tasks[0].completed // total:
                log.info("%s: %s of %s", label, f"{done:,.0f}", f"{total:,}")
            if total != bar.tasks[0].total or done < bar.tasks[0].completed - 1:
                bar.reset(task, total=total, completed=int(done))
            bar.update(task, completed=done)

        yield show
