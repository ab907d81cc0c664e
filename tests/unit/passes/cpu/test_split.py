from passes import check_pass, pruned
from tflower.passes.cpu.split import split_reductions


def test_a_long_sum_goes_by_blocks_and_a_short_one_stays():
    diff = """
        func @main(%x: i32[100000], %y: i32[100]) {
    +     %2 = reduce %x {axes = [0], block = 8192, combiner = "sum"} : i32[13]
    -     %0 = reduce %x {axes = [0], combiner = "sum"} : i32[]
    +     %3 = reduce %2 {axes = [0], combiner = "sum"} : i32[]
          %1 = reduce %y {axes = [0], combiner = "sum"} : i32[]
    -     return %0, %1
    +     return %3, %1
        }
    """
    check_pass(pruned(split_reductions), diff)


def test_columns_are_read_a_few_rows_at_a_time():
    diff = """
        func @main(%x: i32[300, 256]) {
    +     %1 = reduce %x {axes = [0], block = 32, combiner = "max"} : i32[10, 256]
    -     %0 = reduce %x {axes = [0], combiner = "max"} : i32[256]
    +     %2 = reduce %1 {axes = [0], combiner = "max"} : i32[256]
    -     return %0
    +     return %2
        }
    """
    check_pass(pruned(split_reductions), diff)
