from passes import check_pass
from tflower.passes.core.unbox import unbox_callbacks


def test_a_result_that_is_only_opened_needs_no_box():
    diff = """
        func @main(%x: f32[2]) {
    -     %0 = callback %x {token = "same"} : f32[*]
    +     %0 = callback %x {token = "same"} : f32[2]
    -     %1 = unbox %0 : f32[2]
          %2 = callback %x {token = "same"} : f32[*]
          %3 = unbox %2 : f32[2]
    -     return %1, %2, %3
    +     return %0, %2, %3
        }
    """
    check_pass(unbox_callbacks, diff, py_funcs={"same": lambda x: x})
