"""Tar shards in S3, through the nightly job, to HTTP answers."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx
import pytest

import leafindex
from leafindex.blobs import open_blobs
from tests.helpers import ROOT, copy_index, eventually, leaf_bytes, real_leaves, server_url


def upload_shards(paths, uri):
    for number in range(2):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            for path in paths[number::2]:
                archive.add(path, f"{path.parent.name}/{path.name}")
        open_blobs(uri).create(f"shard-{number}.tar", data.getvalue())


def run_job(environment, *arguments):
    submit = [
        Path(sys.executable).with_name("ray"),
        "job",
        "submit",
        "--working-dir",
        ROOT / "jobs",
    ]
    done = subprocess.run(
        [*submit, "--", "python", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))


@pytest.mark.parametrize("images", ["drawn", "real"])
def test_two_nights_and_any_number_of_shards(
    images, leaves, s3_prefix, ray_cluster, redis_urls, tmp_path
):
    if images == "drawn":
        paths, query, label = sorted(leaves.glob("*/*.jpg")), leaf_bytes(), "Drawn oak"
    else:
        *paths, last = sorted(real_leaves("rulers").glob("*/*.jpg"))[:40]
        query, label = last.read_bytes(), last.parent.name
    upload_shards(paths, f"{s3_prefix}/shards")
    uri = f"{s3_prefix}/index"
    night = [
        "nightly.py",
        f"{s3_prefix}/shards",
        "--index",
        uri,
        "--profile",
        "fast",
        "--redis",
        redis_urls[0],
    ]
    first = run_job(ray_cluster, *night)
    assert (first["added"], first["rejected"], first["compaction"]["segments"]) == (
        len(paths),
        0,
        1,
    )
    wanted = [
        (match.id, match.score) for match in leafindex.open(uri).search(query, top=20).matches
    ]

    if images == "drawn":
        second = run_job(ray_cluster, *night)
        assert (second["added"], second["unchanged"], second["index"]) == (
            0,
            len(paths),
            first["index"],
        )
    options = ["--ray", ray_cluster["LEAFINDEX_RAY"], "--redis", redis_urls[0], "--deadline", "20"]
    for shards in ("1", "2", "4") if images == "real" else ("2",):
        with (
            server_url(uri, *options, "--shards", shards) as url,
            httpx.Client(base_url=url, timeout=60) as client,
        ):
            found = client.post("/v1/search?top=20", files={"image": query}).json()
            assert (
                [(match["id"], match["score"]) for match in found["matches"]],
                found["missing"],
            ) == (wanted, [])
            assert (
                client.post("/v1/identify", files={"image": query}).json()["predictions"][0][
                    "label"
                ]
                == label
            )


def test_a_write_through_one_server_shows_on_another(s3_prefix, light_original, redis_urls):
    copy_index(light_original, s3_prefix)
    with (
        server_url(s3_prefix, "--redis", redis_urls[0]) as one,
        server_url(s3_prefix, "--redis", redis_urls[0]) as other,
    ):
        added = httpx.post(
            f"{one}/v1/images", files={"image": leaf_bytes()}, data={"label": "new"}, timeout=60
        )

        def first_match():
            return httpx.post(f"{other}/v1/search", files={"image": leaf_bytes()}).json()[
                "matches"
            ][0]["id"]

        eventually(lambda: first_match() == added.json()["id"])
        assert httpx.delete(f"{one}/v1/images/{added.json()['id']}").status_code == 204
        eventually(lambda: first_match() != added.json()["id"])
