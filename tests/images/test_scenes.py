"""Leaves that do not lie alone in the middle of a white sheet."""

import cv2
import numpy as np
import pytest

from leafindex.cli.drawn import draw_leaf

LEAF = draw_leaf("Drawn oak", 100)
PAPER = LEAF.min(axis=2, keepdims=True) > 190
SCENES = {
    "black paper": np.where(PAPER, np.uint8(12), LEAF),
    "blue paper": np.where(PAPER, np.uint8([70, 110, 200]), LEAF),
    "touching the border": LEAF[np.nonzero(~PAPER)[0].min() + 15 :],
    "several leaves": np.hstack([draw_leaf("Drawn oak", seed) for seed in (100, 101, 102)]),
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_leaf_is_still_identified(standard, scene):
    assert standard.identify(SCENES[scene]).predictions[0].label == "Drawn oak"


def test_a_blank_or_a_blur_is_never_confidently_wrong(standard):
    assert not standard.identify(np.zeros_like(LEAF)).confident
    answer = standard.identify(cv2.blur(LEAF, (150, 150)))
    assert answer.predictions[0].label == "Drawn oak" or not answer.confident
