from passes import check_pass, pruned
from tflower.passes.cpu.contract import contract


def test_a_product_with_one_use_joins_its_sum():
    diff = """
        func @main(%x: f32[2], %y: f32[2]) {
    -     %0 = multiply %x, %y : f32[2]
    -     %1 = subtract %x, %0 : f32[2]
    +     %4 = negate %x : f32[2]
    +     %5 = multiply_add %4, %y, %x : f32[2]
    -     %2 = multiply %1, %y : f32[2]
    +     %2 = multiply %5, %y : f32[2]
          %3 = add %2, %x : f32[2]
          return %2, %3
        }
    """
    check_pass(pruned(contract), diff, rtol=1e-5)
