"""An index runs no code by itself, and notices when a channel's code has changed."""

import os
import subprocess
import sys

import pytest

from tests.reliability.tiny import image
from tests.sources.helpers import write

CHANNEL = """
import pathlib, numpy, leafindex
pathlib.Path("imported").touch()
SIZE = 3

def first(picture):
    return picture.pixels[0, 0] * 1.0

class Mine(leafindex.Channel):
    name = "mine"
    def spaces(self):
        return [leafindex.Space("mine", "l1", SIZE)]
    def describe(self, picture, tools):
        return {"mine": numpy.resize(first(picture), SIZE)}
"""
OPEN = "import leafindex; index = leafindex.open('index'); "


@pytest.fixture
def run(tmp_path):
    def python(code, **variables):
        done = subprocess.run(
            [sys.executable, "-Bc", code],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    write(
        tmp_path,
        {"mine.py": CHANNEL, "p.toml": '[[channels]]\nuse = "mine:Mine"', "a.png": image(1)},
    )
    python(
        "import leafindex; leafindex.open('index', create=True, profile='p.toml').add('a.png', label='oak')"
    )
    (tmp_path / "imported").unlink()
    return python


def test_an_index_alone_imports_nothing(run, tmp_path):
    ask = OPEN + "print(index.identify('a.png').predictions[0].label)"
    assert "LEAFINDEX_CHANNELS=mine:Mine" in run(ask)
    assert not (tmp_path / "imported").exists()
    assert run(ask, LEAFINDEX_CHANNELS="mine:Mine") == "oak\n"
    plug_in = {
        "METADATA": "Name: mine\nVersion: 1",
        "entry_points.txt": "[leafindex.channels]\nmine = mine:Mine",
    }
    write(tmp_path / "mine-1.dist-info", plug_in)
    assert run(ask) == "oak\n"


@pytest.mark.parametrize(
    "edit", [("SIZE = 3", "SIZE = 4"), ("* 1.0", "* 2.0")], ids=["size", "code"]
)
def test_a_changed_channel_is_refused_until_a_reindex(run, tmp_path, edit):
    write(tmp_path, {"mine.py": CHANNEL.replace(*edit), "b.png": image(2)})
    work = f"""import mine; {OPEN}
print(index.verify())
for step in (lambda: index.add('b.png'), lambda: index.search('b.png')):
    try: step()
    except leafindex.ModelError as error: print(error)
index.reindex(); index.add('b.png'); print(len(index), index.verify())"""
    *refusals, last = run(work).splitlines()
    assert (["leafindex reindex" in line for line in refusals], last) == ([True] * 3, "2 []")


def test_comments_and_other_code_in_the_module_are_no_change(run, tmp_path):
    write(tmp_path, {"mine.py": CHANNEL.replace("1.0", "1.0  # floats") + "\nOTHER = 1"})
    assert run(f"import mine; {OPEN} print(index.verify())") == "[]\n"
