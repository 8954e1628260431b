"""Which Ray nodes the shards may run on."""

import logging
import os
import time

import ray

from leafindex.errors import UnavailableError, UsageError

_RESOURCE = "leafindex_shards"
_EXPECTED = "LEAFINDEX_SHARD_NODES"
_WAIT_SECONDS = 300

_log = logging.getLogger(__name__)


def shard_resources() -> dict[str, float] | None:
    """Keeps shards on the nodes that are marked for them, if there are any.

    An actor never moves, so a server that starts before those nodes must be told to wait for them.
    """
    text = os.environ.get(_EXPECTED) or "0"
    if not text.isdecimal():
        raise UsageError(f"{_EXPECTED} is a number of nodes, not {text!r}")
    expected, give_up = int(text), time.monotonic() + _WAIT_SECONDS
    if (marked := _marked_nodes()) < expected:
        _log.info("Waiting for %d Ray nodes with the resource %s.", expected, _RESOURCE)
    while marked < expected and time.monotonic() < give_up:
        time.sleep(0.5)
        marked = _marked_nodes()
    if marked < expected:
        shortfall = f"{marked} of {expected} Ray nodes with the resource {_RESOURCE} have joined"
        if not marked:
            raise UnavailableError(f"{shortfall}: start them, or unset {_EXPECTED}")
        _log.warning("Only %s. They take every shard.", shortfall)
    return {_RESOURCE: 0.01} if marked else None


def _marked_nodes() -> int:
    return sum(node["Alive"] and _RESOURCE in node["Resources"] for node in ray.nodes())
