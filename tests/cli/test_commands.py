import os
import shutil
import signal
import subprocess
import sys
import time

import leafindex
from tests.helpers import LIGHT_PROFILE, leaf_bytes, run_cli


def test_from_ingest_to_removal(tmp_path, leaves):
    photos = shutil.copytree(leaves, tmp_path / "photos")
    (photos / "Drawn oak" / "broken.jpg").write_bytes(b"no picture")
    (tmp_path / "new.jpg").write_bytes(leaf_bytes())

    def run(*arguments, status=0):
        return run_cli(*arguments, "--json", cwd=tmp_path, status=status)

    done = run("ingest", "photos", "--profile", LIGHT_PROFILE, status=3)
    assert done.lines[-1].items() >= {"added": 30, "unchanged": 0, "rejected": 1}.items()
    assert "broken.jpg: not an image" in done.stderr
    assert (tmp_path / "leaves.index").is_dir()

    done = run("identify", "new.jpg", "absent.jpg", "--top", "2", status=3)
    (answer,) = done.lines
    assert (answer["query"], answer["predictions"][0]["label"]) == ("new.jpg", "Drawn oak")
    assert (answer["confident"], answer["channels"]) == (True, ["local", "shape"])
    assert "absent.jpg: no such file" in done.stderr
    assert len(run("identify", "photos/Drawn alder", "--together").lines) == 1

    (found,) = run("search", "new.jpg", "--channels", "shape", "--where", "label=Drawn birch").lines
    assert [match["label"] for match in found["matches"]] == ["Drawn birch"] * 5
    first, second = (match["id"] for match in found["matches"][:2])
    assert run("relabel", first, "Betula").lines[0]["label"] == "Betula"
    assert run("remove", second).lines[0]["id"] == second
    wanted = {"images": 29, "labels": 7, "profile": "light", "format_version": 2}
    assert run("info").lines[0].items() >= wanted.items()


def test_failure_and_wrong_usage_have_their_own_status(tmp_path, light_folder, leaves):
    assert "no index at" in run_cli("info", "--index", tmp_path / "none", status=1).stderr
    assert "no such file" in run_cli("ingest", tmp_path / "none", cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "leaves.index").exists()
    environment = os.environ | {"LEAFINDEX_INDEX": str(light_folder)}
    assert (
        "local, shape"
        in run_cli("search", leaves, "--channels", "smell", env=environment, status=2).stderr
    )
    assert "FIELD=VALUE" in run_cli("remove", "--where", "label", env=environment, status=2).stderr


def test_a_label_cannot_drive_the_terminal(light, light_folder, tmp_path):
    (tmp_path / "leaf.jpg").write_bytes(leaf_bytes())
    light.add(tmp_path / "leaf.jpg", label="[red]\x1b[2Joak")
    table = run_cli("identify", tmp_path / "leaf.jpg", "--index", light_folder).stdout
    assert "[red]\\x1b[2Joak" in table


def test_ctrl_c_keeps_what_was_described(tmp_path):
    (folder := tmp_path / "photos" / "oak").mkdir(parents=True)
    leaf = leaf_bytes()
    for copy in range(3000):
        (folder / f"{copy}.jpg").write_bytes(b"%b%d" % (leaf, copy))
    command = ["ingest", str(folder.parent), "--profile", str(LIGHT_PROFILE)]
    process = subprocess.Popen(
        [sys.executable, "-m", "leafindex", *command],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    )
    while not (tmp_path / "leaves.index" / "commits").exists() and process.poll() is None:
        time.sleep(0.1)
    time.sleep(4)
    process.send_signal(signal.SIGINT)
    assert "same command" in process.communicate()[1]
    assert process.returncode == 130
    assert 0 < len(leafindex.open(tmp_path / "leaves.index")) < 3000


def test_help_imports_nothing_heavy():
    script = "import sys, leafindex.cli.commands; sys.exit(bool({'numpy', 'pyarrow', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)
