import os
import subprocess
import sys

from tests.helpers import ROOT


def test_the_wheel_holds_every_file_of_the_package_and_runs_outside_the_checkout(tmp_path):
    target = tmp_path / "installed"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, ROOT],
        check=True,
    )
    wanted, found = (
        {
            path.relative_to(root)
            for path in (root / "leafindex").rglob("*.*")
            if "__pycache__" not in path.parts
        }
        for root in (ROOT, target)
    )
    assert found == wanted
    done = subprocess.run(
        [target / "bin" / "leafindex", "ingest", "--help"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(target)},
        capture_output=True,
        text=True,
    )
    assert "--profile" in done.stdout
