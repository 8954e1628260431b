import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leafindex.describe.networks.batching import Coalesced
from tests.helpers import eventually


def test_callers_that_wait_share_one_call_and_get_their_own_rows():
    sizes, release = [], threading.Event()

    def run(rows):
        sizes.append(len(rows))
        release.wait()
        return [10 * row for row in rows]

    coalesced = Coalesced(run)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(coalesced, np.array([0]))]
        eventually(lambda: sizes)
        calls += [pool.submit(coalesced, np.array([number] * number)) for number in (1, 2, 3)]
        eventually(lambda: len(coalesced._waiting) == 3)
        release.set()
    assert [call.result().tolist() for call in calls] == [[0], [10], [20, 20], [30, 30, 30]]
    assert sizes == [1, 3]


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Coalesced(lambda _: 1 / 0)(np.array([1]))
