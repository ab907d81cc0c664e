"""tests/oracle/public_names.py checks that these names are TensorFlow's."""

from types import ModuleType

import pytest

import tflower.v1 as tf
from tflower.v1 import old_names


def namespaces(module=tf):
    yield module
    for name in module.__all__:
        inner = getattr(module, name)
        if isinstance(inner, ModuleType) and inner.__name__.startswith("tflower.v1."):
            yield from namespaces(inner)


@pytest.mark.parametrize("module", dict.fromkeys(namespaces()), ids=lambda module: module.__name__)
def test_a_namespace_shows_just_what_it_lists(module):
    assert dir(module) == sorted(set(module.__all__))
    homes = {name: getattr(getattr(module, name), "__module__", "") for name in module.__all__}
    assert [name for name, home in homes.items() if home in ("typing", "collections.abc", "dataclasses")] == []


def test_internal_modules_and_helpers_are_not_shown():
    assert {"arrays", "wrapping", "variables"}.isdisjoint(dir(tf))
    assert {"apply", "cast", "Any"}.isdisjoint([*dir(tf.math), *dir(tf.layers), *dir(tf.sparse)])
    assert {*old_names.__all__, "Session", "nn", "range"} <= set(dir(tf))
