"""Progress on stderr: a live bar in a terminal, a line every half minute in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich import progress
from rich.console import Console

from leafindex.cli.console import note

_LOG_SECONDS = 30


@contextmanager
def progress_bar(title: str, count: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number done. `count` runs beside the work, as it may be slow."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    identity = bar.add_task(title, total=None, rate="")
    task, logged = bar.tasks[0], time.monotonic()

    def find_total() -> None:
        with suppress(Exception):  # the work itself meets the same fault, and reports it
            bar.update(identity, total=count())

    def advance(done: int) -> None:
        nonlocal logged
        rate = f"{task.speed:.1f} images/s" if task.speed else ""
        bar.update(identity, completed=done, rate=rate)
        if bar.disable and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            left = f", {task.time_remaining / 60:.1f} min left" if task.time_remaining else ""
            note(f"{title}: {done} of {task.total or '?'}, {rate}{left}")

    threading.Thread(target=find_total, daemon=True).start()
    with bar:
        yield advance
