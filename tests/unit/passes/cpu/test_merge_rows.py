from passes import check_pass, pruned
from tflower.passes.cpu.merge_rows import merge_rows


def test_only_the_pad_that_a_product_reads_takes_whole_rows():
    diff = """
        func @main(%x: i32[5, 3], %w: i32[3, 2]) {
          %0 = constant 7 : i32[]
    -     %1 = pad %x, %0 [1, 0] {steps = [1, 1]} : i32[8, 3]
    -     %2 = dot %1, %w {batch = 0, depth = 1} : i32[8, 2]
    +     %4 = reshape %x : i32[15]
    +     %5 = pad %4, %0 [3] {steps = [1]} : i32[24]
    +     %6 = reshape %5 : i32[8, 3]
    +     %2 = dot %6, %w {batch = 0, depth = 1} : i32[8, 2]
          %3 = pad %x, %0 [2, 0] {steps = [1, 1]} : i32[8, 3]
          return %2, %3
        }
    """
    check_pass(pruned(merge_rows), diff)
