from passes import check_pass, pruned
from tflower.passes.cpu.split_depth import split_depths


def test_a_deep_product_is_cut_unless_it_has_few_rows():
    diff = """
        func @main(%x: i32[8, 4096], %row: i32[1, 4096], %w: i32[4096, 2]) {
    -     %y = dot %x, %w {batch = 0, depth = 1} : i32[8, 2]
    +     %halves = reshape %x : i32[8, 2, 2048]
    +     %a = transpose %halves {order = [1, 0, 2]} : i32[2, 8, 2048]
    +     %b = reshape %w : i32[2, 2048, 2]
    +     %parts = dot %a, %b {batch = 1, depth = 1} : i32[2, 8, 2]
    +     %y = reduce %parts {axes = [0], combiner = "sum"} : i32[8, 2]
          %z = dot %row, %w {batch = 0, depth = 1} : i32[1, 2]
          return %y, %z
        }
    """
    check_pass(pruned(split_depths), diff)
