import numpy as np
from engines import interpret

from passes import check_pass
from tflower.compiler.ir.parser import parse_module
from tflower.passes.core.narrow import narrow_products


def test_a_slice_of_columns_moves_to_the_right_operand():
    diff = """
        func @main(%x: i32[4, 3], %w: i32[3, 8]) {
    -     %d = dot %x, %w {batch = 0, depth = 1} : i32[4, 8]
    -     %y = slice %d [0, 2, 1, 1] : i32[4, 5]
    +     %v = slice %w [0, 2, 1, 1] : i32[3, 5]
    +     %y = dot %x, %v {batch = 0, depth = 1} : i32[4, 5]
          return %y
        }
    """
    check_pass(narrow_products, diff)


def test_a_slice_of_rows_moves_through_an_epilogue_and_a_reshape():
    diff = """
        func @main(%x: i32[6, 4], %w: i32[4, 5], %r: i32[2, 3, 5]) {
    -     %d = dot %x, %w {batch = 0, depth = 1} : i32[6, 5]
    -     %e = reshape %d : i32[2, 3, 5]
    -     %s = add %e, %r
    -     %y = slice %s [0, 2, 0, 1, 1, 1] : i32[2, 1, 5]
    +     %a = reshape %x : i32[2, 3, 4]
    +     %last = slice %a [0, 2, 0, 1, 1, 1] : i32[2, 1, 4]
    +     %d = dot %last, %w {batch = 0, depth = 1} : i32[2, 1, 5]
    +     %q = slice %r [0, 2, 0, 1, 1, 1] : i32[2, 1, 5]
    +     %y = add %d, %q
          return %y
        }
    """
    check_pass(narrow_products, diff)


def test_a_product_stays_whole_if_more_of_it_is_read_or_it_would_move_into_a_branch():
    unchanged = """
        func @main(%x: i32[4, 4], %w: i32[4, 4], %p: bool[]) {
          %d = dot %x, %w {batch = 0, depth = 1} : i32[4, 4]
          %a = slice %d [0, 0, 1, 1] : i32[4, 1]
          %b = slice %d [0, 1, 1, 1] : i32[4, 1]
          %e = dot %w, %x {batch = 0, depth = 1} : i32[4, 4]
          %c = if %p : i32[4, 1] {
            %f = slice %e [0, 0, 1, 1] : i32[4, 1]
            yield %f
          } else {
            yield %a
          }
          return %b, %c
        }
    """
    check_pass(narrow_products, unchanged)


def test_a_slice_of_a_very_long_sum_of_products_moves_only_a_little_way():
    product = "dot %x, %x {batch = 0, depth = 1} : i32[2, 2]"
    terms = "\n".join(f"%d{n} = {product}\n%s{n + 1} = add %s{n}, %d{n}" for n in range(1000))
    text = f"""
        func @main(%x: i32[2, 2]) {{
          %s0 = {product}
          {terms}
          %y = slice %s1000 [1, 0, 1, 1] : i32[1, 2]
          return %y
        }}
    """
    narrow_products(module := parse_module(text))
    x = np.array([[1, 2], [3, 4]], np.int32)
    assert np.array_equal(interpret(module, x, dynamic=None)[0], 1001 * (x @ x)[1:])
