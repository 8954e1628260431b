"""Start the `leafindex` command or a job, and end it with the right status.

Nothing slow is imported at the top, so that Ctrl-C is handled from the first moment.
"""

import atexit
import gc
import os
import signal
import sys

from leafindex.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import NoReturn

_INTERRUPTED = 128 + signal.SIGINT


def main(*, job: bool = False) -> None:
    def command() -> None:
        from leafindex.cli.commands import app

        app(prog_name="leafindex")

    run(command, job=job)


def run(command: Callable[[], object], *, job: bool) -> None:
    """A job's messages are a log: see `start_log`."""
    interrupts = _Interrupts()
    try:
        _run(command, job, interrupts)
    except BaseException:
        if not interrupts.seen:
            raise
    finally:
        interrupts.ending = True
    if interrupts.seen:  # a library may have turned it into an error of its own, or swallowed it
        sys.exit(_INTERRUPTED)


def _run(command: Callable[[], object], job: bool, interrupts: _Interrupts) -> None:
    # Imports make a million objects that stay, and sweeping them is a tenth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from leafindex import limit_thread_pools
    from leafindex.cli.console import FAILED, WRONG_USAGE, report_failure, start_log, start_notes

    limit_thread_pools()
    (start_log if job else start_notes)()
    try:
        command()
    except Exception as error:
        if not interrupts.seen:
            report_failure(error)
        sys.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)


class _Interrupts:
    """Ctrl-C raises KeyboardInterrupt where that can unwind, and elsewhere ends the process."""

    def __init__(self) -> None:
        self.seen = self.ending = False
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # not if it is ignored
            signal.signal(signal.SIGINT, self._interrupt)
            sys.unraisablehook = self._unraisable

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        self.seen = True
        # An extension that is interrupted as it loads may print the error itself, or abort.
        if self.ending or _importing(frame):
            _quit()
        raise KeyboardInterrupt

    def _unraisable(self, unraisable: sys.UnraisableHookArgs) -> None:
        if self.seen:  # it arrived in a finaliser or in a callback from C, as numba's compiler has
            _quit()
        sys.__unraisablehook__(unraisable)


def _importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _quit() -> NoReturn:
    """Safe at any moment, as a kill is: what was acknowledged is already durable."""
    os._exit(_INTERRUPTED)
