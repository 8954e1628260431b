"""Exit statuses, and messages on stderr."""

import logging
import re
import sys

FAILED, WRONG_USAGE, SOME_REJECTED, INTERRUPTED = 1, 2, 3, 130

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Spell out control characters, so that a file name or a label cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def note(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())
