"""Every fast kernel against a few lines of plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafindex.describe.local.rmmh import FEATURE
from leafindex.match.local.buckets import BUCKET_CAP, MemoryBuckets, merge_posting_runs, posting_run
from leafindex.match.local.hash_table import VOTE_WEIGHTS, count_votes
from leafindex.match.local.neighbours import nearest_rows
from leafindex.match.local.probing import probe
from leafindex.match.local.verify import (
    PlacedCodes,
    count_inliers,
    nearest_codes,
    ransac,
    verified_matches,
)
from leafindex.match.stored import SpaceDescriptors
from leafindex.match.vectors.distances import (
    l1_distances,
    l2_distances,
    quantise,
    smallest,
    smallest_with_ties,
)
from leafindex.match.vectors.metric import signed_roots
from leafindex.match.vectors.sketches import Cells, cells_by_nearness, nearest_sketches
from leafindex.support.kernels import multiply

randoms = st.integers(0, 2**32).map(np.random.default_rng)


def codes(random, count):
    return random.integers(0, 2**64, (count, 4), np.uint64)


def hamming(first, second):
    return np.bitwise_count(first[:, None] ^ second[None]).sum(axis=2)


def features(random, count):
    made = np.zeros(count, FEATURE)
    made["code"], made["point"] = codes(random, count), random.integers(5000, 25000, (count, 2))
    return made


@given(randoms, st.integers(0, 9), st.integers(1, 40))
def test_multiply(random, rows, inner):
    left, right = (
        random.normal(size=(rows, inner)).astype("f"),
        random.normal(size=(inner, 19)).astype("f"),
    )
    np.testing.assert_allclose(multiply(left, right), left @ right, atol=1e-4)


@given(randoms, st.integers(1, 200))
def test_vector_distances(random, dimension):
    stored, query = (
        random.normal(size=(30, dimension)).astype("f"),
        random.normal(size=dimension).astype("f"),
    )
    rows = random.integers(30, size=12)
    for measure, order, cosine in ((l1_distances, 1, False), (l2_distances, 2, True)):
        vectors, scales = quantise(stored, cosine=cosine)
        restored = vectors * scales[:, None]
        assert (np.abs(restored - stored) <= 0.51 * scales[:, None]).all()
        expected = np.linalg.norm(restored[rows] - query, order, axis=1)
        np.testing.assert_allclose(measure(query, vectors, scales, rows), expected, 1e-4, 1e-5)


@given(randoms)
def test_nearest_sketches(random):
    sketches = random.integers(-127, 128, (60, 64)).astype(np.int8)[random.integers(60, size=400)]
    allowed, rows, centres = random.random(400) < 0.7, np.arange(400), sketches[10:18]
    to_centres = np.square(sketches[:, None].astype(int) - centres).sum(axis=2)
    cells = cells_by_nearness(sketches[0], centres)
    np.testing.assert_array_equal(cells, to_centres[0].argsort(kind="stable"))
    parts = [Cells.of(part, sketches[part], centres) for part in (rows[1::2], rows[::2], rows[:0])]
    parts = [Cells.merged(parts[:2]), parts[2]] if random.integers(2) else parts
    expected = np.square(sketches.astype(int) - sketches[0]).sum(axis=1)
    for probes in (1, 3, 8):
        found, distances = nearest_sketches(sketches[0], cells[:probes], parts, allowed, 30)
        seen = rows[allowed & np.isin(to_centres.argmin(axis=1), cells[:probes])]
        np.testing.assert_array_equal(found, seen[expected[seen].argsort(kind="stable")[:30]])
        np.testing.assert_array_equal(distances, expected[found])


@given(randoms, st.integers(1, 30))
def test_smallest_breaks_ties_by_ordinal(random, count):
    values, ordinals = random.integers(5, size=100), random.permutation(100)
    np.testing.assert_array_equal(
        smallest(values, ordinals, count), np.lexsort((ordinals, values))[:count]
    )
    tied = np.count_nonzero(values <= np.sort(values)[count - 1])
    np.testing.assert_array_equal(
        smallest_with_ties(values, ordinals, count),
        smallest(values, ordinals, min(tied, 2 * count)),
    )


@given(randoms, st.integers(1, 70), st.integers(1, 70))
def test_hamming_neighbours(random, mine, theirs):
    query, stored = codes(random, mine), codes(random, theirs)
    distances = hamming(query, stored)
    best = nearest_codes(np.ascontiguousarray(query.T), stored)
    np.testing.assert_array_equal(
        [best >> 16, best & 0xFFFF], [distances.min(1), distances.argmin(1)]
    )
    rows, found = nearest_rows(query[0], stored, np.arange(theirs), 7)
    np.testing.assert_array_equal(rows, distances[0].argsort(kind="stable")[:7])
    np.testing.assert_array_equal(found, distances[0, rows])


@given(randoms)
def test_ransac_finds_the_inliers_of_the_planted_motion(random):
    there = random.uniform(0, 1000, (80, 2)) @ [1, 1j]
    motion = random.uniform(0.5, 2) * np.exp(1j * random.uniform(0, 7))
    truth = there * motion + 200 - 300j
    strays = random.random(80) < 0.5
    here = truth + strays * random.uniform(60, 900, 80) * np.exp(1j * random.uniform(0, 7, 80))
    pairs = np.array([here.real, here.imag, there.real, there.imag], np.float32)
    np.testing.assert_array_equal(ransac(pairs, 5.0), np.abs(here - truth) < 5)


@given(randoms)
def test_verification_pairs_each_feature_with_its_moved_twin(random):
    query, order = features(random, 60), random.permutation(60)
    other = query[order]
    other["point"] = other["point"][:, ::-1] * [-1, 1] + [40000, 100]
    other["code"][:20] = codes(random, 20)
    stored = [np.ascontiguousarray(other[name]) for name in ("code", "point")]
    matches = verified_matches(*PlacedCodes.of(query), *stored)
    assert sorted(matches[:, 1]) == list(range(20, 60))
    np.testing.assert_array_equal(matches[:, 0], order[matches[:, 1]])
    spans = np.array([[0, 20], [10, 50], [5, 5]])
    assert count_inliers(*PlacedCodes.of(query), *stored, spans).tolist() == [0, 30, 0]


@given(randoms)
def test_probing_visits_buckets_in_order_of_probability(random):
    chances, home = random.uniform(0.01, 0.49, 8), int(random.integers(256))
    flips = np.array(list(itertools.product([0, 1], repeat=8)))
    probability = np.where(flips, chances, 1 - chances).prod(axis=1)
    order = np.argsort(-probability)
    keys, masses = probe(home, chances, 256, 2.0)
    np.testing.assert_array_equal(keys, home ^ flips[order] @ (1 << np.arange(8)))
    np.testing.assert_allclose(masses, probability[order].cumsum())
    assert len(probe(home, chances, 256, 0.8)[0]) == 1 + (masses < 0.8).sum()


@given(randoms)
def test_votes(random):
    tails, allowed = random.integers(0, 2**40, 6, np.uint64), random.random(9) < 0.8
    ordinals, theirs = random.integers(0, 12, 120), random.integers(0, 2**40, 120, np.uint64)
    postings = np.column_stack([ordinals, theirs.view(np.uint32).reshape(-1, 2)]).astype(np.uint32)
    starts, expected = np.arange(6) * 20, np.zeros(9)
    for tail, start in zip(tails, starts, strict=True):
        closest = np.full(12, 64)
        np.minimum.at(closest, ordinals[start:][:20], np.bitwise_count(theirs[start:][:20] ^ tail))
        voted = np.flatnonzero(allowed & (closest[:9] < len(VOTE_WEIGHTS)))
        expected[voted] += VOTE_WEIGHTS[closest[voted]] / np.sqrt(max(1, len(voted)))
    # Spread out, the ordinals all want one slot of the table.
    for step in (1, 1024):
        spread = np.zeros(9 * step, bool)
        spread[::step] = allowed
        moved = postings * np.array([step, 1, 1], np.uint32)
        voted, votes = count_votes(tails, starts, starts + 20, moved, spread, VOTE_WEIGHTS)
        assert sorted(voted) == (np.flatnonzero(expected) * step).tolist()
        np.testing.assert_allclose(votes, expected[voted // step], 1e-5)


@pytest.mark.parametrize("merged", [False, True])
def test_buckets_hold_every_posting_until_they_are_full(merged):
    random = np.random.default_rng(0)
    images = [features(random, 300) for _ in range(12)]
    for image in images:
        image["code"][:100, 0] = 7
    runs = [
        posting_run(SpaceDescriptors(np.arange(at, at + 4), images[at : at + 4]), 10)
        for at in (0, 4, 8)
    ]
    keys = random.permutation(1024).astype(np.uint32)
    lengths, postings = MemoryBuckets([merge_posting_runs(runs)] if merged else runs, 10).read(keys)
    every, owners = np.concatenate(images)["code"], np.arange(12).repeat(300)
    assert (every[:, 0] % 1024 == 7).sum() > BUCKET_CAP
    for key, bucket in zip(keys, np.split(postings, lengths.cumsum()), strict=False):
        wanted = (every[:, 0] % 1024 == key) & (key != 7)
        np.testing.assert_array_equal(bucket[:, 0], owners[wanted])
        np.testing.assert_array_equal(
            bucket[:, 1:].copy().view(np.uint64).ravel(), every[wanted, 1]
        )


def test_signed_roots():
    values = np.random.default_rng(0).normal(size=(5, 9)).astype("f")
    np.testing.assert_allclose(signed_roots(values) * np.abs(signed_roots(values)), values, 1e-5)
