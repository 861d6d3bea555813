import numpy as np
import pytest

from clusterlib.tiling.boxes import Box
from clusterlib.tiling.index import BoxIndex


@pytest.mark.parametrize("count", [0, 9, 3000])
def test_the_index_finds_the_boxes_that_a_full_pass_does(count):
    random = np.random.default_rng(0)
    lows = random.integers(0, 50, (count, 3)).astype(float)
    highs = lows + random.integers(0, 4, (count, 3))
    lows[::7, 2], highs[::11, 0], lows[::13], highs[::13] = -np.inf, np.inf, np.nan, np.nan
    index = BoxIndex(lows, highs)
    for low in random.integers(-9, 55, (60, 3)):
        expected = [n for n in range(count) if (highs[n] >= low).all() and (lows[n] < low + 5).all()]
        assert index.meeting(Box(low, low + 5)).tolist() == expected
