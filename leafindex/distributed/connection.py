"""Join a Ray cluster, or start one on this machine that is safe by default."""

import atexit
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leafindex.describe.custom import NAMED, reference
from leafindex.describe.networks.weights import cache_folder
from leafindex.describe.profile import Profile
from leafindex.errors import UnavailableError, UsageError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",  # or a head reports that statistics are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # would upload the working directory under `uv run`
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Read when Ray is imported. Without it, Linux nodes swap 127.0.0.1 for their reachable address."""


def connect(address: str) -> None:
    """`local`, or what `ray.init` takes. A process that has already joined a cluster stays in it."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return
    os.environ.update(QUIET)
    if address == "local" or address.startswith(("127.", "localhost:")):
        os.environ.update(LOOPBACK)
    import ray

    if address != "local":
        try:
            ray.init(address, logging_level="error", log_to_driver=False)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise UnavailableError(f"cannot join Ray at {address}: {error}") from error
        except ValueError as error:
            raise UsageError(f"Ray's address is HOST:PORT, auto or local ({error})") from error
        return
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise UsageError(
            "Ray was imported before leafindex could confine it to this machine: set "
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 in the environment, or call ray.init yourself"
        )
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with head_home():
        ray.init("local", include_dashboard=False, logging_level="error", log_to_driver=False)


@contextmanager
def head_home() -> Iterator[None]:
    """Start a head inside this block, or it asks cloud-metadata addresses where it is running.

    Ray does that even with usage statistics off, unless its home holds a ray_bootstrap_config.yaml.
    So it gets a home of links to the real one's entries, with that file added.
    """
    cache_folder()  # made now, so that it is among the links
    real, home = Path.home(), Path(tempfile.mkdtemp(prefix="leafindex-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for entry in real.glob("*"):
        if not (home / entry.name).exists():
            (home / entry.name).symlink_to(entry)
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = str(real)


def channels_named(profile: Profile) -> dict[str, str]:
    """For an actor's environment: it may import the custom channels that this process has."""
    names = " ".join(reference(type(channel)) for channel in profile.custom_channels)
    return {NAMED: names} if names else {}
