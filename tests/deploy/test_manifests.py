"""The container files agree with the systems that read them, and with the manual."""

import re
import shlex
from pathlib import PurePosixPath

import jsonschema
import pytest
import yaml

from tests.helpers import ROOT

DEPLOY = ROOT / "deploy"


def manifest(file):
    return next(yaml.safe_load_all((DEPLOY / file).read_text()))


def container(owner):
    (only,) = owner["template"]["spec"]["containers"]
    return only


def environment(owner):
    return {one["name"]: one.get("value") or one["valueFrom"] for one in container(owner)["env"]}


def closed(schema):
    """Kubernetes refuses or drops a field that the schema does not name; JSON Schema allows it."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    has_fields = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | copy if has_fields else copy


def test_the_ray_cluster_fits_kuberays_schema():
    path = ROOT.parent / "shared" / "schemas" / "ray.io_rayclusters.yaml"
    if not path.exists():
        pytest.skip(f"KubeRay's definition of a RayCluster is not at {path}")
    definition = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]
    cluster = manifest("kubernetes/ray.yaml")
    (schema,) = (
        version["schema"]["openAPIV3Schema"]
        for version in definition["versions"]
        if cluster["apiVersion"] == f"{definition['group']}/{version['name']}"
    )
    validator = jsonschema.Draft4Validator(closed(schema))
    validator.validate(cluster)
    container(cluster["spec"]["workerGroupSpecs"][0])["envfrom"] = []
    assert not validator.is_valid(cluster)


def test_the_token_reaches_kuberays_init_container():
    spec = manifest("kubernetes/ray.yaml")["spec"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        assert environment(group)["RAY_AUTH_TOKEN"]["secretKeyRef"]["key"] == "RAY_AUTH_TOKEN"


def test_the_api_waits_for_as_many_shard_nodes_as_there_are():
    groups = manifest("kubernetes/ray.yaml")["spec"]["workerGroupSpecs"]
    marked = sum(
        one["replicas"] for one in groups if "leafindex_shards" in str(one["rayStartParams"])
    )
    api = environment(manifest("kubernetes/api.yaml")["spec"])
    assert int(api["LEAFINDEX_SHARD_NODES"]) == marked > 0
    services = manifest("compose.yaml")["services"]
    marked = sum("leafindex_shards" in str(one.get("command")) for one in services.values())
    assert int(services["api"]["environment"]["LEAFINDEX_SHARD_NODES"]) == marked > 0


def test_redis_has_room_for_two_tables_of_the_documented_size():
    table = re.search(r"(\d+) GB in Redis", (ROOT / "docs" / "operations.md").read_text())
    limit = container(manifest("kubernetes/redis.yaml")["spec"])["resources"]["limits"]["memory"]
    assert int(limit.removesuffix("Gi")) << 30 > 2 * int(table[1]) * 10**9


def test_compose_mounts_the_folder_in_which_the_key_file_is_replaced():
    services = manifest("compose.yaml")["services"]
    words = shlex.split(services["api"]["command"][-1])
    file = PurePosixPath(words[words.index("--keys") + 1])
    assert services["keys"]["environment"]["LEAFINDEX_KEYS"] == str(file)
    assert services["keys"]["volumes"] == [f"keys:{file.parent}"]
    assert services["api"]["volumes"] == [f"keys:{file.parent}:ro"]


def test_the_image_has_the_projects_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}-" in (DEPLOY / "Dockerfile").read_text()
