import pytest

import leafindex
from leafindex.distributed.pool_shape import PoolShape


def test_the_pool_never_asks_for_more_than_the_cluster_has():
    assert PoolShape.fitting([{}, {"CPU": 2}, {"CPU": 4}], None, 1) == PoolShape(6, 0, 1)
    assert PoolShape.fitting([{"CPU": 17, "GPU": 2}], None, 0.5) == PoolShape(4, 0.5, 4)
    with pytest.raises(leafindex.UsageError, match="room for 2"):
        PoolShape.fitting([{"CPU": 16, "GPU": 2}], 3, 1)


def test_only_the_cores_beside_a_gpu_can_feed_it():
    no_gpu = {"CPU": 32}
    assert PoolShape.fitting([no_gpu, {"CPU": 4, "GPU": 1}], None, 1) == PoolShape(1, 1, 3)
    assert PoolShape.fitting([no_gpu, {"CPU": 2, "GPU": 1}], None, 0.25) == PoolShape(2, 0.25, 1)
    with pytest.raises(leafindex.UsageError, match="room for 0"):
        PoolShape.fitting([no_gpu, {"GPU": 1}], None, 1)
