import pytest

from passes import check_pass, pruned
from tflower.compiler.ir.parser import parse_module
from tflower.passes.fusion.fuse import fuse


def test_a_chain_into_a_reduction_is_one_kernel_and_scalars_stay_outside():
    diff = """
        func @main(%x: f32[4, 16], %b: f32[16]) {
    +     %3 = kernel %b, %x : f32[] (%5: f32[16], %6: f32[4, 16]) {
    -     %0 = broadcast %b {axes = [1]} : f32[4, 16]
    +       %7 = broadcast %5 {axes = [1]} : f32[4, 16]
    -     %1 = add %x, %0 : f32[4, 16]
    +       %8 = add %6, %7 : f32[4, 16]
    -     %2 = exp %1 : f32[4, 16]
    +       %9 = exp %8 : f32[4, 16]
    -     %3 = reduce %2 {axes = [0, 1], combiner = "sum"} : f32[]
    +       %10 = reduce %9 {axes = [0, 1], combiner = "sum"} : f32[]
    +       %11 = store %10 : f32[]
    +       yield %11
    +     }
          %4 = log %3 : f32[]
          return %4
        }
    """
    check_pass(pruned(fuse), diff)


def test_dear_work_with_two_users_is_stored():
    diff = """
        func @main(%x: f32[16]) {
    +     %1 = kernel %x : f32[16] (%4: f32[16]) {
    -     %0 = exp %x : f32[16]
    +       %5 = exp %4 : f32[16]
    -     %1 = negate %0 : f32[16]
    +       %6 = negate %5 : f32[16]
    +       %7 = store %6 : f32[16]
    +       yield %7
    +     }
    +     %2 = kernel %1, %x : f32[16] (%8: f32[16], %9: f32[16]) {
    -     %2 = add %1, %x : f32[16]
    +       %10 = add %8, %9 : f32[16]
    +       %11 = store %10 : f32[16]
    +       yield %11
    +     }
    +     %3 = kernel %1, %x : f32[16] (%12: f32[16], %13: f32[16]) {
    -     %3 = multiply %1, %x : f32[16]
    +       %14 = multiply %12, %13 : f32[16]
    +       %15 = store %14 : f32[16]
    +       yield %15
    +     }
          return %2, %3
        }
    """
    check_pass(pruned(fuse), diff)


def test_a_product_takes_its_views_and_what_follows():
    diff = """
        func @main(%x: f32[3, 4], %w: f32[3, 8]) {
    +     %2 = kernel %x, %w : f32[4, 8] (%3: f32[3, 4], %4: f32[3, 8]) {
    -     %0 = transpose %x {order = [1, 0]} : f32[4, 3]
    +       %5 = transpose %3 {order = [1, 0]} : f32[4, 3]
    -     %1 = dot %0, %w {batch = 0, depth = 1, tile = [4, 8]} : f32[4, 8]
    +       %6 = dot %5, %4 {batch = 0, depth = 1, tile = [4, 8]} : f32[4, 8]
    -     %2 = tanh %1 : f32[4, 8]
    +       %7 = tanh %6 : f32[4, 8]
    +       %8 = store %7 : f32[4, 8]
    +       yield %8
    +     }
          return %2
        }
    """
    check_pass(pruned(fuse), diff)


def test_a_reshape_or_a_contiguous_slice_needs_no_kernel():
    diff = """
        func @main(%x: f32[4, 6]) {
          %0 = slice %x [1, 0, 1, 1] : f32[2, 6]
          %1 = reshape %0 : f32[12]
          return %1
        }
    """
    check_pass(pruned(fuse), diff)


def test_cheap_work_with_two_users_is_repeated():
    diff = """
        func @main(%x: f32[16]) {
    -     %n = negate %x
    -     %a = exp %n
    -     %b = tanh %n
    +     %a = kernel %x : f32[16] (%x1: f32[16]) {
    +       %n1 = negate %x1
    +       %e = exp %n1
    +       %s1 = store %e : f32[16]
    +       yield %s1
    +     }
    +     %b = kernel %x : f32[16] (%x2: f32[16]) {
    +       %n2 = negate %x2
    +       %t = tanh %n2
    +       %s2 = store %t : f32[16]
    +       yield %s2
    +     }
          return %a, %b
        }
    """
    check_pass(pruned(fuse), diff)


def test_very_many_constants_that_are_used_once_stay_outside(monkeypatch):
    monkeypatch.setattr("tflower.passes.fusion.fuse._MOST_OWN_CONSTANTS", 0)
    diff = """
        func @main() {
          %0 = constant 2.0 : f32[]
    -     %1 = broadcast %0 {axes = []} : f32[16]
    +     %1 = kernel %0 : f32[16] (%2: f32[]) {
    +       %3 = broadcast %2 {axes = []} : f32[16]
    +       %4 = store %3 : f32[16]
    +       yield %4
    +     }
          return %1
        }
    """
    check_pass(pruned(fuse), diff)


def kernels_after_fusing(text):
    pruned(fuse)(module := parse_module(text))
    return [(len(op.operands), [inner.kind.name for inner in op.regions[0].ops]) for op in module.entry.body.ops]


@pytest.mark.parametrize(("size", "last"), [(1 << 20, (1, ["negate", "add", "store"])), (64, (2, ["add", "store"]))])
def test_a_large_stored_value_is_computed_again_from_what_the_kernel_reads_anyway(size, last):
    text = f"""
        func @main(%x: f32[{size}]) {{
          %a = negate %x
          %b = add %a, %x
          return %a, %b
        }}
    """
    assert kernels_after_fusing(text) == [(1, ["negate", "store"]), last]


@pytest.mark.parametrize(("axis", "last"), [(0, ["negate", "reduce", "store"]), (1, ["reduce", "store"])])
def test_a_reduction_computes_its_terms_again_from_what_its_sibling_reads(axis, last):
    text = f"""
        func @main(%x: f32[1024, 1024]) {{
          %a = negate %x
          %s = reduce %x {{axes = [0], combiner = "sum"}} : f32[1024]
          %t = reduce %a {{axes = [{axis}], combiner = "sum"}} : f32[1024]
          return %a, %s, %t
        }}
    """
    assert kernels_after_fusing(text)[-1] == (1, last)


def test_a_broadcast_is_not_computed_again_behind_a_reshape_that_merges_its_axes():
    text = """
        func @main(%x: f32[512, 1024], %b: f32[1024]) {
          %c = broadcast %b {axes = [1]} : f32[512, 1024]
          %a = add %x, %c
          %r = reshape %a : f32[524288]
          %s = reshape %x : f32[524288]
          %y = multiply %r, %s
          return %y
        }
    """
    assert [kinds for _, kinds in kernels_after_fusing(text)] == [
        ["broadcast", "add", "store"],
        ["reshape", "reshape", "multiply", "store"],
    ]


def test_each_sum_of_a_chain_is_the_epilogue_of_its_own_product():
    text = """
        func @main(%x: f32[8, 8], %y: f32[8, 8]) {
          %a = dot %x, %x {batch = 0, depth = 1} : f32[8, 8]
          %b = dot %x, %y {batch = 0, depth = 1} : f32[8, 8]
          %s = add %a, %b
          %c = dot %y, %y {batch = 0, depth = 1} : f32[8, 8]
          %t = add %s, %c
          return %t
        }
    """
    assert [kinds for _, kinds in kernels_after_fusing(text)] == [["dot", "store"], *[["dot", "add", "store"]] * 2]


@pytest.mark.parametrize(("positions", "kernels"), [("add %i, %i", 1), ("divide %i, %j", 2)])
def test_only_cheap_positions_are_computed_inside_their_gather(positions, kernels):
    module = parse_module(f"""
        func @main(%x: f32[4, 16], %i: i32[8], %j: i32[8]) {{
          %0 = {positions} : i32[8]
          %1 = gather %x, %0 {{axis = 1}} : f32[4, 8]
          return %1
        }}
    """)
    pruned(fuse)(module)
    assert [op.kind.name for op in module.entry.body.ops] == ["kernel"] * kernels


@pytest.mark.parametrize(("rows", "kernels"), [(100, 1), (10, 2)])
def test_a_gather_computes_its_rows_if_they_are_few(rows, kernels):
    text = f"""
        func @main(%table: f32[{rows}, 4], %ids: i64[8]) {{
          %t = exp %table
          %y = gather %t, %ids {{axis = 0}} : f32[8, 4]
          return %y
        }}
    """
    fuse(module := parse_module(text))
    assert len(module.entry.body.ops) == kernels


def test_stored_zeros_are_not_read_so_a_scatter_may_take_their_memory():
    diff = """
        func @main(%x: f32[4], %ids: i64[4]) {
    -     %zero = constant 0.0 : f32[]
    -     %zeros = broadcast %zero {axes = []} : f32[4]
    +     %zeros = kernel : f32[4] () {
    +       %0 = constant 0.0 : f32[]
    +       %1 = broadcast %0 {axes = []} : f32[4]
    +       %2 = store %1
    +       yield %2
    +     }
          %sums = scatter %zeros, %x, %ids {combiner = "sum"}
    -     %y = maximum %sums, %zeros
    +     %y = kernel %sums : f32[4] (%3: f32[4]) {
    +       %4 = constant 0.0 : f32[]
    +       %5 = broadcast %4 {axes = []} : f32[4]
    +       %6 = maximum %3, %5
    +       %7 = store %6
    +       yield %7
    +     }
          return %y
        }
    """
    check_pass(pruned(fuse), diff)
