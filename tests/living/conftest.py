import json
import time

import pytest
from typer.testing import CliRunner

from leafindex.cli.commands import app
from tests.reliability.tiny import create, image
from tests.sources.helpers import write


@pytest.fixture
def photos(tmp_path):
    files = {"oak/1.png": 1, "oak/2.png": 2, "maple/3.png": 3, "maple/4.png": 4}
    return write(tmp_path / "photos", {name: image(number) for name, number in files.items()})


@pytest.fixture
def index(photos, tmp_path, monkeypatch):
    """`photos`, with each file's number as its external id."""
    monkeypatch.setattr("leafindex.index.writer._FOLLOWERS_SECONDS", 0)
    with create(tmp_path / "index") as opened:
        opened.ingest(photos, name_pattern="{external_id}")
        yield opened


@pytest.fixture
def wait_days(monkeypatch):
    def wait(days):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + days * 86_400)

    return wait


@pytest.fixture
def command(index, caplog):
    """Runs a command on the index in this process: its status, JSON lines and messages."""

    caplog.set_level("INFO", "leafindex")

    def run(*arguments):
        done = CliRunner().invoke(
            app, [*map(str, arguments), "--index", index.uri, "--json"], catch_exceptions=False
        )
        return done.exit_code, [json.loads(line) for line in done.stdout.splitlines()], caplog.text

    return run
