import logging
import re
import signal
import subprocess
import sys
import threading

import pytest

from leafindex.cli.console import start_log
from leafindex.errors import UnavailableError
from leafindex.support.background import RetryingTask
from tests.helpers import ROOT
from tests.server.serving import serving, until

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
PRELUDE = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
ctrl_c = lambda *_: signal.raise_signal(signal.SIGINT)
from leafindex.cli.app import main, run
"""
WHILE_IMPORTING = """
sys.addaudithook(lambda event, about: event == "import" and about[0] == {!r} and ctrl_c())
sys.argv[1:] = ["info"]
main()
"""
AS_ANOTHER_ERROR = """
def command():
    try:
        ctrl_c()
    except KeyboardInterrupt:
        raise ImportError("initialization failed")
run(command, job=False)
"""
MOMENTS = {
    **{name: WHILE_IMPORTING.format(name) for name in ("typing", "logging", "typer", "numpy")},
    "turned into another error": AS_ANOTHER_ERROR,
    "in a callback from C": "import ctypes; run(ctypes.CFUNCTYPE(None)(ctrl_c), job=False)",
    "at exit": "import atexit; atexit.register(ctrl_c); run(int, job=False)",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_ctrl_c_ends_quietly(moment):
    done = subprocess.run([sys.executable, "-c", PRELUDE + MOMENTS[moment]], capture_output=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, b"")


@pytest.fixture
def log(monkeypatch, capsys):
    """Starts the log for this test alone. Calling it gives what was logged since the last call."""
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    for logger in map(logging.getLogger, ("leafindex", "uvicorn", "asyncio")):
        for name in ("handlers", "propagate", "level"):
            monkeypatch.setattr(logger, name, getattr(logger, name))
    start_log()
    return lambda: capsys.readouterr().err


def raising(error):
    def work(*_):
        raise error

    return work


def test_only_an_unexpected_error_has_a_traceback(log):
    RetryingTask(raising(UnavailableError("the store is down")), "Behind")()
    assert re.fullmatch(f"{STAMP} WARNING Behind: the store is down\n", log())
    RetryingTask(raising(KeyError("oak")), "Behind")()
    assert re.match(f"(?s){STAMP} WARNING Behind: 'oak'\nTraceback.*in work", log())
    thread = threading.Thread(target=raising(KeyError("elm")))
    thread.start()
    thread.join()
    assert re.match(f"(?s){STAMP} ERROR .*Traceback.*KeyError: 'elm'", log())


def test_a_failed_request_is_logged_with_its_traceback_and_no_secret(
    log, light, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "hush-token")
    with serving(light, keys=tmp_path / "keys.json") as site:
        key, seen = site.secrets["ann"], []
        quoted = f"redis://:hush/@x@redis:6379 https://site/a?size=2&api-key=hush hush-token {key}."
        monkeypatch.setattr(type(light), "info", raising(ValueError(quoted)))
        assert site.get("/v2/projects", params={"api-key": key}).status_code == 500
        until(lambda: seen.append(log()) or "ValueError" in "".join(seen))
    text = "".join(seen)
    assert re.search(f"{STAMP} INFO ann GET /v2/projects 500", text)
    assert re.search(f"(?s){STAMP} ERROR .*Traceback.*in list_projects", text)
    assert "ValueError: redis://***@redis:6379 https://site/a?size=2&*** *** ***.\n" in text
    assert "hush" not in text
    assert key not in text


@pytest.mark.parametrize("job", ["compact.py", "nightly.py photos"])
def test_a_job_logs_why_it_failed(job, tmp_path):
    name, *arguments = job.split()
    command = [sys.executable, ROOT / "jobs" / name, *arguments, "--index", "ftp://nowhere"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode
    assert re.fullmatch(f"{STAMP} ERROR error: .*ftp.*\n", done.stderr)
