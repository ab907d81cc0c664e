from passes import check_pass
from tflower.passes.cpu.accumulate import accumulate_products


def test_each_product_joins_the_sum_when_it_is_made():
    diff = """
        func @main(%x: i32[2, 2], %y: i32[2, 2], %z: i32[2, 2]) {
          %a = dot %x, %x {batch = 0, depth = 1} : i32[2, 2]
          %b = dot %x, %y {batch = 0, depth = 1} : i32[2, 2]
    +     %s = add %a, %b
          %c = dot %x, %z {batch = 0, depth = 1} : i32[2, 2]
    +     %t = add %s, %c
          %n = negate %z
    -     %s = add %c, %b
    -     %t = add %s, %a
          %u = add %t, %n
          return %u
        }
    """
    check_pass(accumulate_products, diff)


def test_other_terms_and_sums_that_are_needed_keep_their_order():
    unchanged = """
        func @main(%x: f32[2, 2], %y: f32[2, 2]) {
          %a = dot %x, %x {batch = 0, depth = 1} : f32[2, 2]
          %b = dot %x, %y {batch = 0, depth = 1} : f32[2, 2]
          %c = dot %y, %y {batch = 0, depth = 1} : f32[2, 2]
          %d = dot %y, %x {batch = 0, depth = 1} : f32[2, 2]
          %s = add %d, %c
          %t = add %s, %b
          %u = add %t, %x
          %v = add %u, %a
          return %v, %s
        }
    """
    check_pass(accumulate_products, unchanged)
