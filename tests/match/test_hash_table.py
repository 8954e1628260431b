import numpy as np
import pytest

from leafindex.describe.local.rmmh import FEATURE
from leafindex.match.local.buckets import MemoryBuckets, key_bits_for, posting_run
from leafindex.match.local.hash_table import HashTable
from leafindex.match.local.probing import PLAIN_PRIOR, bucket_keys, flip_chances, probe_all
from leafindex.match.stored import SpaceDescriptors

BITS, FEATURES, PROBES = 24, 5, 8


@pytest.mark.parametrize(
    ("budget", "buckets"),
    [(8 * FEATURES, 8), (8 * FEATURES - 1, 7), (3 * FEATURES, 3), (0, 1)],
)
def test_over_budget_every_feature_gives_up_its_least_probable_buckets(
    budget, buckets, monkeypatch
):
    random, query = np.random.default_rng(0), np.zeros(FEATURES, FEATURE)
    query["code"] = random.integers(0, 2**64, query["code"].shape, np.uint64)
    query["margin"] = random.integers(0, 16, query["margin"].shape)
    keys, _ = probe_all(
        bucket_keys(query["code"], BITS), flip_chances(query, BITS, PLAIN_PRIOR), PROBES
    )
    # Each image is one feature of the query, moved to one of the buckets that it probes.
    images = np.repeat(query, PROBES)
    images["code"][:, 0] = keys.ravel()
    ordinals = np.arange(len(images))
    run = posting_run(SpaceDescriptors(ordinals, list(images[:, None])), BITS)

    monkeypatch.setattr("leafindex.match.local.hash_table.POSTING_BUDGET", budget)
    table = HashTable(MemoryBuckets([run], BITS), PROBES)
    found, _ = table.shortlist(query, np.ones(len(images), bool), len(images))
    assert sorted(found) == ordinals.reshape(FEATURES, PROBES)[:, :buckets].ravel().tolist()


def test_the_table_widens_at_the_documented_sizes():
    sizes = [0, 16_383, 16_384, 131_071, 131_072, 10**8]
    assert [key_bits_for(size) for size in sizes] == [20, 20, 22, 22, 24, 24]
