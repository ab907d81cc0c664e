import numpy as np
import pytest

from tflower.runtime.native.objects import Objects


@pytest.mark.parametrize("width", [0, 3, 1000])
def test_handles_give_their_strings_back_wherever_they_repeat(width):
    objects, words = Objects(), np.array([b"", b"kept", b"of", b"the run"], object)
    token = objects.begin_run(keeps=False)
    handles = np.concatenate([objects.keep(words[:2]), objects.to_handles(words[2:])])
    chosen = np.random.default_rng(0).choice(4, (3, width), p=[0.7, 0.1, 0.1, 0.1])
    assert np.array_equal(objects.from_handles(handles[chosen]), words[chosen])
    objects.end_run(token)
