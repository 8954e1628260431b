"""The project finds its own Python, and its networks also run on the 3.12 that GPU hosts often have."""

import ast
import shutil
import subprocess
import sys
import tomllib

import grimp
from braceexpand import braceexpand

from tests.helpers import ROOT


def test_without_the_right_python_make_says_how_to_get_it(tmp_path):
    for name in ("make-venv.sh", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tools := tmp_path / "bin").mkdir()
    for name in ("cat", "dirname"):
        (tools / name).symlink_to(shutil.which(name))
    # A python3 of another version, as on a machine whose default has moved on.
    (tools / "python3").symlink_to(sys.executable)
    (tmp_path / ".python-version").write_text("3.99\n")
    done = subprocess.run(
        [tmp_path / "make-venv.sh"], env={"PATH": tools}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("leafindex needs Python 3.99")
    assert "uv python install 3.99" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_the_networks_and_all_that_they_import_are_held_to_python_3_12():
    """ruff then refuses newer syntax in them, and annotations that only lazy evaluation allows."""
    graph, package = grimp.build_graph("leafindex", cache_dir=None), "leafindex.describe.networks"
    needed, waiting = set(), graph.find_descendants(package)
    while waiting:
        needed.add(module := waiting.pop())
        if module != "leafindex":  # whose imports wait for first use
            parent = module.rpartition(".")[0]
            waiting |= {parent, *graph.find_modules_directly_imported_by(module)} - needed
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]
    held = {
        file
        for patterns, version in targets["per-file-target-version"].items()
        for pattern in braceexpand(patterns)
        for file in ROOT.glob(pattern)
        if version == "py312"
    }
    for module in needed:
        path = ROOT / module.replace(".", "/")
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        assert file in held
        ast.parse(file.read_text(), file, feature_version=(3, 12))
