import numpy as np
import pytest

from leafindex.evaluate.scores import (
    bulls_eye,
    calibration_error,
    imageclef_score,
    precision_at_recalls,
    precisions,
)
from leafindex.records import Details, Record


def test_s_averages_over_contributors_then_plants_then_images():
    rows = [
        ("a", "1", True),
        ("a", "1", True),
        ("a", "1", False),
        ("a", "2", False),
        ("b", "3", True),
    ]
    records = [
        Record.new(str(at), Details(contributor=who, plant=plant), "")
        for at, (who, plant, _) in enumerate(rows)
    ]
    assert imageclef_score(records, [right for *_, right in rows]) == pytest.approx(
        (2 / 3 / 2 + 1) / 2
    )


def test_bulls_eye_counts_the_query_among_the_top_2n():
    """A class of 3: the query and five more places."""
    assert bulls_eye(np.array([0, 0, 0, 1, 1, 0], bool), 2) == 1
    assert bulls_eye(np.array([0, 0, 0, 0, 1, 1], bool), 2) == 2 / 3


def test_an_image_that_is_never_ranked_counts_as_missed():
    hits = np.array([1, 0, 0, 1], bool)
    assert precisions(hits, 4).tolist() == [1, 0.5, 0, 0]
    assert precision_at_recalls(hits, 4).tolist() == [1, 1, 0.5, 0.5, 0.5, 0, 0, 0, 0, 0]


def test_calibration_error_weighs_bins_by_their_size():
    assert calibration_error([0.95] * 3 + [0.25], [True, True, False, False]) == pytest.approx(
        0.75 * (0.95 - 2 / 3) + 0.25 * 0.25
    )
    assert calibration_error([1.0, 0.0], [True, False]) == 0
