"""The manual's examples run and print what it shows, and what it names exists.

After a change to a command's output, `LEAFINDEX_TEST_REWRITE=1` writes the new output into the guide.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from docs.sample import draw_jobs
from leafindex.cli import console
from leafindex.cli.commands import app
from tests.helpers import ROOT, leaf_bytes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_ELSEWHERE = ("make ", "source .venv", "./make-venv.sh", "pip install", "leafindex serve")
BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


@pytest.fixture
def folder(standard_folder, leaves, tmp_path):
    shutil.copytree(standard_folder, tmp_path / "leaves.index")  # spares describing them again
    (tmp_path / "photos").symlink_to(leaves)
    for seed, name in enumerate(["unknown.jpg", "another.jpg"], 100):
        (tmp_path / name).write_bytes(leaf_bytes(seed=seed))
    return tmp_path


def run_block(language, code, folder):
    """Whether there was anything to run. A block that starts with a file's name is saved as that."""
    if named := re.match(r"# (\w+\.\w+)\n", code):
        (folder / named[1]).write_text(code)
    if named or language not in ("sh", "python"):
        return False
    code = "\n".join(line for line in code.splitlines() if not line.startswith(RUN_ELSEWHERE))
    command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)
    return bool(code)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/architecture.md"])
def test_examples_run(page, folder):
    assert sum(run_block(*block, folder) for block in BLOCK.findall((ROOT / page).read_text()))


def test_the_guide_shows_what_its_commands_print(folder, monkeypatch, caplog):
    def run(line):
        """In this process, since starting another takes longer than most of these commands."""
        program, *arguments = shlex.split(line, comments=True)
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("="))
            return ""
        if program == "unset":
            monkeypatch.delenv(arguments[0])
            return ""
        assert program == "leafindex"
        caplog.clear()
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        notes = [one.message for one in caplog.records if one.name == "leafindex"]
        rejected = any(note.startswith("rejected") for note in notes)
        assert done.exit_code == (console.SOME_REJECTED if rejected else 0), notes
        return "".join(without(folder, text) for text in (*(f"{n}\n" for n in notes), done.stdout))

    def as_run(block):
        language, code = block.groups()
        if language == "console":
            lines = re.findall(r"^\$ (.*)", code, re.MULTILINE)
            code = "".join(f"$ {line}\n{run(line)}" for line in lines)
        elif language == "sh":
            for line in code.splitlines():
                run(line)
        else:
            run_block(language, code, folder)
        return f"```{language}\n{code}```"

    draw_jobs(folder)
    caplog.set_level("INFO", "leafindex")
    monkeypatch.chdir(folder)
    guide = ROOT / "docs/guide.md"
    printed = BLOCK.sub(as_run, guide.read_text())
    if os.environ.get("LEAFINDEX_TEST_REWRITE"):
        guide.write_text(printed)
    assert re.findall(r"^(P\d+) .* disagrees", printed, re.MULTILINE) == ["P12"]
    assert settled(printed) == settled(guide.read_text())


def without(folder, output):
    """With paths relative to `folder`, and a table's columns closed up to match."""
    prefix, (head, _, rows) = f"{folder}/", output.partition("\n")
    if prefix in rows:
        head = head.replace(" " * len(prefix), "", 1)
    return f"{head}\n{rows}".replace(prefix, "") if output else ""


def settled(text):
    """Less what differs between machines: ids, sizes, and all but the first cell of a row with scores."""
    text = re.sub(r"\b[0-9a-f]{32}\b|\d+ bytes|  .*\d\.\d{3}\b.*", "", text)
    return sorted(line.split() for line in text.splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]
    for file, name in re.findall(r"`(\w+/[\w/]+\.py)(?:: (\w+))?`", text):
        path = ROOT / file if (ROOT / file).exists() else ROOT / "leafindex" / file
        assert path.exists(), file
        assert not name or re.search(rf"(def|class) {name}\b", path.read_text()), (file, name)
    for name in re.findall(r"\bbenchmarks\.([a-z_0-9]+)", text):
        assert (ROOT / "benchmarks" / f"{name}.py").exists(), name
