import numpy as np
import pytest
from engines import interpret

from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.verifier import verify
from tflower.passes.cpu.block_attention import block_attention

ATTENTION = """
    func @main(%q: i32[2, {rows}, 3], %k: i32[2, 3, {keys}], %v: i32[2, {keys}, 4], %mask: i32[{rows}, {keys}]) {{
      %s = dot %q, %k {{batch = 1, depth = 1}} : i32[2, {rows}, {keys}]
      %m = broadcast %mask {{axes = [1, 2]}} : i32[2, {rows}, {keys}]
      %t = add %s, %m
      %top = reduce %t {{axes = [{axis}], combiner = "max"}} : i32[2, {kept}]
      %tops = broadcast %top {{axes = [0, {other}]}} : i32[2, {rows}, {keys}]
      %p = subtract %t, %tops
      %y = dot %p, %v {{batch = 1, depth = 1}} : i32[2, {rows}, 4]
      return %y{more}
    }}
"""


def attention(rows, keys, axis=2, more=""):
    sizes = {"rows": rows, "keys": keys, "kept": rows if axis == 2 else keys}
    return parse_module(ATTENTION.format(axis=axis, other=3 - axis, more=more, **sizes))


def operands(rows, keys):
    random = np.random.default_rng(0)
    return [
        random.integers(-9, 9, shape, np.int32) for shape in [(2, rows, 3), (2, 3, keys), (2, keys, 4), (rows, keys)]
    ]


@pytest.mark.parametrize(("rows", "keys", "sizes"), [(701, 800, [701]), ("%n", "%l", [0, 1, 384, 385, 1000])])
def test_blocks_give_the_same_result_without_the_whole_scores(rows, keys, sizes):
    block_attention(module := attention(rows, keys))
    verify(module)
    assert "dot" not in [op.kind.name for op in module.entry.body.ops]
    for size in sizes:
        arrays = operands(size, 800)
        assert np.array_equal(interpret(module, *arrays)[0], interpret(attention(rows, keys), *arrays)[0])


@pytest.mark.parametrize("form", [(128, 128), (701, 800, 1), (701, 800, 2, ", %p")], ids=["short", "columns", "kept"])
def test_other_attention_stays_whole(form):
    block_attention(module := attention(*form))
    assert print_module(module) == print_module(attention(*form))
