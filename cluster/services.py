"""Start Redis, SeaweedFS and Ray on loopback, and stop exactly what was started."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from leafindex.describe.networks.cores import available_cores
from leafindex.distributed.connection import LOOPBACK, head_home

HERE = Path(__file__).parent
BUCKET = "leaves"
_START_SECONDS = 90


def program(name: str) -> str:
    """From `make services`, or else from the PATH."""
    path = os.pathsep.join([str(HERE.parent / ".services" / "bin"), os.environ.get("PATH", "")])
    if found := shutil.which(name, path=path):
        return found
    raise FileNotFoundError(f"{name} is not installed: `make services` fetches it from conda-forge")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


@contextmanager
def _running(
    command: Sequence[str], log: Path, ready: Callable[[], object]
) -> Iterator[subprocess.Popen[bytes]]:
    """`ready` raises until the service works."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)
    try:
        give_up = time.monotonic() + _START_SECONDS
        while True:
            try:
                ready()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > give_up:
                    raise RuntimeError(f"{command[0]} did not start: see {log}") from error
                time.sleep(0.1)
        yield process
    finally:
        process.kill()  # neither keeps anything that a clean stop would save
        process.wait()


@contextmanager
def redis_server(
    folder: Path, port: int | None = None
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Its URL and its process."""
    import redis

    port = port or free_ports(1)[0]
    url = f"redis://127.0.0.1:{port}"
    command = [program("redis-server"), str(HERE / "redis.conf"), "--port", str(port)]
    with (
        redis.Redis.from_url(url) as client,
        _running(command, folder / f"redis-{port}.log", client.ping) as process,
    ):
        yield url, process


@contextmanager
def s3_server(folder: Path) -> Iterator[tuple[dict[str, str], subprocess.Popen[bytes]]]:
    """SeaweedFS with one bucket: the environment that points boto3 at it, and its process."""
    import boto3
    from botocore.config import Config

    key, secret = secrets.token_hex(10), secrets.token_hex(20)
    (data := folder / "s3").mkdir(parents=True, exist_ok=True)
    identity = {
        "name": "leafindex",
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").touch(0o600)
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{grpc}"
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        program("weed"),
        "server",
        f"-dir={data}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=0",
        "-s3",
        "-s3.port.iceberg=0",
        f"-s3.config={folder / 's3.json'}",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    config = Config(
        read_timeout=3,
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",
    )
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        config=config,
    )

    def writable() -> None:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(
            Bucket=BUCKET, Key="ready", Body=bytes(4096)
        )  # hangs until a volume exists

    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with _running(command, folder / "s3.log", writable) as process:
        yield environment, process


@contextmanager
def ray_nodes(*, gpus: int | None = None) -> Iterator[dict[str, str]]:
    """A head that runs no work, and a worker with every core. They inherit this process's environment.

    Yields the environment that a driver or `ray job submit` needs. `gpus` overrides what Ray finds.
    """
    lines = (HERE / "ray.env").read_text().splitlines()
    environment = dict(line.split("=") for line in lines if not line.startswith("#"))
    environment |= LOOPBACK | {
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        # A job finds its cluster by a file in this folder, which any other Ray here would overwrite.
        "RAY_TMPDIR": tempfile.mkdtemp(prefix="leaf-"),
    }
    os.environ.update(environment)
    # A job's `python` is looked up on the head's PATH, and must be the one that has leafindex.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # On loopback `ray start --address` refuses a second node; Ray's own test cluster can add one.
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER
    from ray.cluster_utils import Cluster

    if ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before it could be confined to loopback")
    cluster, (port, agent_port) = Cluster(), free_ports(2)
    try:
        with head_home():
            cluster.add_node(
                num_cpus=0,
                num_gpus=0,
                include_dashboard=True,
                dashboard_host="127.0.0.1",
                dashboard_port=port,
                dashboard_agent_listen_port=agent_port,
            )
        cluster.add_node(num_cpus=available_cores(), num_gpus=gpus)
        yield environment | {
            "LEAFINDEX_RAY": cluster.address,
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}",
        }
    finally:
        cluster.shutdown()
