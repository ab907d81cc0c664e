from passes import check_pass
from tflower.passes.graph.cse import cse


def test_arithmetic_and_stateless_callbacks_merge_but_stateful_ones_do_not():
    diff = """
        func @main(%x: f32[4]) {
          %0 = tf.Neg %x : f32[*]
    -     %1 = tf.Neg %x : f32[*]
          %2 = tf.PyFunc %0 {Tout = [f32], token = "log"} : f32[4]
    -     %3 = tf.PyFunc %1 {Tout = [f32], token = "log"} : f32[4]
    +     %3 = tf.PyFunc %0 {Tout = [f32], token = "log"} : f32[4]
          %4 = tf.PyFuncStateless %0 {Tout = [f32], token = "pure"} : f32[4]
    -     %5 = tf.PyFuncStateless %1 {Tout = [f32], token = "pure"} : f32[4]
    -     return %2, %3, %4, %5
    +     return %2, %3, %4, %4
        }
    """
    check_pass(cse, diff)


def test_zeros_of_either_sign_and_ops_of_different_branches_stay():
    diff = """
        func @main(%p: bool[], %x: f32[2]) {
          %0 = constant 0.0 : f32[]
          %1 = constant -0.0 : f32[]
          %2 = if %p : f32[2] {
            %3 = exp %x : f32[2]
            yield %3
          } else {
            %4 = exp %x : f32[2]
            yield %4
          }
          %5 = exp %x : f32[2]
          return %0, %1, %2, %5
        }
    """
    check_pass(cse, diff)


def test_ops_on_the_same_operands_merge_with_whichever_earlier_one_they_equal():
    diff = """
        func @main(%x: f32[4]) {
          %a = slice %x [0, 1] : f32[2]
          %b = slice %x [1, 1] : f32[2]
    -     %c = slice %x [1, 1] : f32[2]
    -     %d = slice %x [0, 1] : f32[2]
          %e = slice %x [0, 1] : f32[3]
    -     return %a, %b, %c, %d, %e
    +     return %a, %b, %b, %a, %e
        }
    """
    check_pass(cse, diff)
