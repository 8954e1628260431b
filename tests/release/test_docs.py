"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, leaf_bytes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = ["README.md", "docs/guide.md", "docs/python.md", "docs/architecture.md"]
RUN_ELSEWHERE = ("make ", "source .venv", "./make-venv.sh", "pip install", "leafindex serve")


@pytest.mark.parametrize("page", RUNNABLE)
def test_examples_run(page, standard_folder, leaves, tmp_path):
    shutil.copytree(
        standard_folder, tmp_path / "leaves.index"
    )  # spares describing the photos again
    (tmp_path / "photos").symlink_to(leaves)
    for seed, name in enumerate(["unknown.jpg", "another.jpg"], 100):
        (tmp_path / name).write_bytes(leaf_bytes(seed=seed))
    path, ran = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", 0
    for language, code in re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if named := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / named[1]).write_text(code)
        elif language in ("sh", "python"):
            code = "\n".join(
                line for line in code.splitlines() if not line.startswith(RUN_ELSEWHERE)
            )
            command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
            ran += bool(code)
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]
    for file in re.findall(r"`(tests/[\w/]+\.py)`", text):
        assert (ROOT / file).exists(), file
