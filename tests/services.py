"""Real servers, started once for all the tests that need them."""

import os
import sys
import uuid

import pytest
import redis

from cluster.services import BUCKET, ray_nodes, redis_server, s3_server
from leafindex.distributed.connection import connect
from tests.helpers import ROOT


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The SeaweedFS process. boto3 is pointed at it for the rest of the run."""
    with s3_server(tmp_path_factory.mktemp("s3")) as (environment, process):
        os.environ.update(environment)
        yield process


@pytest.fixture
def s3_prefix(s3):
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def redis_servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    with redis_server(folder) as first, redis_server(folder) as second:
        yield dict([first, second])


@pytest.fixture
def redis_urls(redis_servers):
    """Two empty servers."""
    for url in redis_servers:
        redis.Redis.from_url(url).flushall()
    return list(redis_servers)


@pytest.fixture(scope="session")
def ray_cluster(s3):
    """A head and a worker with two logical GPUs, which this process has joined."""
    os.environ["PYTHONPATH"] = str(ROOT)  # for the channels that tests define
    os.environ["LEAFINDEX_DEVICE"] = "cpu"  # those GPUs may not exist
    with ray_nodes(gpus=2) as environment:
        connect(environment["LEAFINDEX_RAY"])
        yield environment
        sys.modules["ray"].shutdown()


@pytest.fixture
def ray_address(ray_cluster):
    return ray_cluster["LEAFINDEX_RAY"]
