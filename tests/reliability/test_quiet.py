"""Nothing listens beyond loopback, and nothing tries to reach beyond it."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
WORK = """
import os, sys, tempfile, httpx, leafindex
from tests.helpers import server_url
leaves, uri = sys.argv[1], os.environ.get("LEAFINDEX_INDEX") or tempfile.mkdtemp(dir=sys.argv[2])
with leafindex.open(uri, create=True, profile="fast", ray=os.environ.get("LEAFINDEX_RAY", "local")) as index:
    assert index.ingest(leaves, label="oak").added == 5
with server_url(uri) as url:
    httpx.post(f"{url}/v1/identify", files={"image": open(f"{leaves}/0.jpg", "rb")}, timeout=60).raise_for_status()
"""


@pytest.mark.parametrize(
    "start", [[], ["-m", "cluster", sys.executable]], ids=["ray local", "whole cluster"]
)
def test_every_address_used_is_loopback(standard_folder, leaves, tmp_path, start):
    """In a network namespace with nothing but loopback, so this is the offline test too."""
    tools = [shutil.which(name) for name in ("unshare", "ip", "strace")]
    if (
        not all(tools)
        or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode
    ):
        pytest.skip("needs strace, ip, and the right to make a network namespace")
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,sendto",
        "-s0",
        "-o",
        tmp_path / "trace",
    ]
    inside = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    clean = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "AWS_", "LEAFINDEX_RAY"))
    }
    subprocess.run(
        [*inside, *trace, sys.executable, *start, "-c", WORK, leaves / "Drawn oak", tmp_path],
        env=clean | {"LEAFINDEX_CLUSTER_FOLDER": str(tmp_path / "cluster")},
        cwd=ROOT,
        check=True,
        timeout=300,
    )
    addresses = set(
        re.findall(
            r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()
        )
    )
    assert "127.0.0.1" in addresses
    assert addresses <= LOOPBACK
