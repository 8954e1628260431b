"""The benchmarks reach into the package, and take too long to run here."""

import ast
import importlib

import pytest

import leafindex
from benchmarks.common import retouched
from benchmarks.synthetic import Breeder
from leafindex.describe.profile import load_profile
from tests.helpers import LIGHT_PROFILE, ROOT, leaf_bytes


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/[a-z]*.py")), ids=lambda p: p.stem)
def test_what_a_benchmark_imports_of_ours_exists(script):
    """By reading it, since the peers that it also imports need not be installed."""
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("leafindex", "tests")):
            for name in (alias.name for alias in node.names):
                module = importlib.import_module(node.module)
                assert hasattr(module, name) or importlib.import_module(f"{node.module}.{name}")


def test_a_grown_index_is_sound_and_takes_retouched_images_as_new(light_original, tmp_path):
    Breeder(light_original, load_profile(LIGHT_PROFILE)).grow(tmp_path, 10)
    with leafindex.open(tmp_path) as index:
        assert (len(index), index.verify()) == (10, [])
        ids = {index.add(retouched(leaf_bytes(), number)).id for number in range(2)}
        assert len(ids) == 2
