"""Messages on stderr: plain notes from a command, and a log from a server or a job."""

import logging
import os
import re
import sys
import threading
import time

from leafindex.errors import unexpected

FAILED, WRONG_USAGE, SOME_REJECTED, INTERRUPTED = 1, 2, 3, 130

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RAY_AUTH_TOKEN")
_SECRETS = re.compile(
    r"(?<=://)[^\s/:@]*:\S*(?=@)"  # a URL's user and password
    r"|(?<=[?&])[\w-]{0,40}(key|token|sig|signature|password|secret|credential)=[^\s&'\"]*"
    r"|\bleaf_[\w-]{43}",  # one of the server's keys
    re.IGNORECASE,
)

_log = logging.getLogger("leafindex")


def harmless(text: str) -> str:
    """Spell out control characters, so that a file name or a label cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def note(text: str) -> None:
    _log.info("%s", text)


def report_failure(error: BaseException) -> None:
    fault = unexpected(error)
    _log.error("error: %s", repr(error) if fault else error, exc_info=fault)


def start_notes() -> None:
    _write_to_stderr(logging.Formatter())


def start_log() -> None:
    """From now on each message has its time and level, and no secret."""
    _write_to_stderr(_LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    threading.excepthook = lambda failed: report_failure(failed.exc_value or failed.exc_type())


def _write_to_stderr(formatter: logging.Formatter) -> None:
    handler = _Stderr()
    handler.setFormatter(formatter)
    _log.setLevel(logging.INFO)
    # Not the root logger: HTTP clients warn of each retry there, with its URL.
    for name in ("leafindex", "uvicorn", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar replaces stderr while it is shown.
        print(harmless(self.format(record)), file=sys.stderr, flush=True)


class _LogFormatter(logging.Formatter):
    """Other libraries' errors quote what they were given, so secrets are cut from the whole text."""

    converter = staticmethod(time.gmtime)
    default_time_format, default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for name in _SECRET_VARIABLES:
            if secret := os.environ.get(name):
                text = text.replace(secret, "***")
        return _SECRETS.sub("***", text)
