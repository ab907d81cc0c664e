import random

import pytest

from tflower.compiler.codegen.program.arena import Arena
from tflower.compiler.ir.nodes import Type, Value
from tflower.runtime import dtypes

KIB = 1024


def placed(arena, size):
    arena.place(value := Value(Type(dtypes.uint8, (size,))))
    return value


def test_a_vacated_place_waits_for_a_value_of_its_size():
    arena = Arena(kept_bytes=64 * KIB)
    arena.vacate(placed(arena, 64 * KIB))
    assert [arena.offsets[placed(arena, size * KIB)] for size in (32, 64)] == [64 * KIB, 0]


def test_the_oldest_place_stops_waiting():
    arena = Arena(kept_bytes=64 * KIB)
    for value in [placed(arena, 64 * KIB) for _ in range(2)]:
        arena.vacate(value)
    assert [arena.offsets[placed(arena, size * KIB)] for size in (32, 64)] == [0, 64 * KIB]


@pytest.mark.parametrize("kept_bytes", [0, 200 * KIB])
def test_live_values_never_overlap(kept_bytes):
    arena, live, draws = Arena(kept_bytes), [], random.Random(0)
    for _ in range(500):
        if live and draws.random() < 0.48:
            arena.vacate(live.pop(draws.randrange(len(live))))
        else:
            live.append(placed(arena, draws.choice([1, 20, 64, 100, 2000]) * KIB))
        ends = [end for x in sorted(live, key=arena.offsets.get) for end in span(arena, x)]
        assert [*ends, arena.size] == sorted([*ends, arena.size])


def span(arena, value):
    return arena.offsets[value], arena.offsets[value] + value.static_size
