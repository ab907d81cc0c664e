from functools import partial

from passes import check_pass, pruned
from tflower.passes.graph.fold import fold


def test_nodes_of_constants_fold_but_callbacks_do_not():
    diff = """
        func @main() {
    -     %0 = constant [1.0, 2.0] : f32[2]
    +     %3 = constant [1.0, 4.0] : f32[2]
    -     %1 = tf.Square %0 : f32[*]
    -     %2 = tf.PyFuncStateless %1 {Tout = [f32], token = "f"} : f32[2]
    +     %2 = tf.PyFuncStateless %3 {Tout = [f32], token = "f"} : f32[2]
          return %2
        }
    """
    check_pass(pruned(fold), diff)


def test_a_node_that_fails_is_left_for_run_time():
    diff = """
        func @main() {
          %0 = constant 1 : i32[]
          %1 = constant 0 : i32[]
          %2 = tf.FloorDiv %0, %1 : i32[*]
          return %2
        }
    """
    check_pass(pruned(fold), diff)


def test_a_result_over_the_limit_stays():
    diff = """
        func @main() {
    -     %0 = constant [1.0, 2.0] : f32[2]
          %1 = constant [1.0, 2.0, 3.0] : f32[3]
    -     %2 = negate %0 : f32[2]
    +     %4 = constant [-1.0, -2.0] : f32[2]
          %3 = negate %1 : f32[3]
    -     return %2, %3
    +     return %4, %3
        }
    """
    check_pass(pruned(partial(fold, limit=8)), diff)


def test_folding_sees_through_a_broadcast_without_storing_it():
    diff = """
        func @main() {
    -     %0 = constant [[1.0, 2.0], [3.0, 4.0]] : f32[2, 2]
          %1 = constant 2.0 : f32[]
          %2 = broadcast %1 {axes = []} : f32[2, 2]
    -     %3 = multiply %0, %2 : f32[2, 2]
    +     %4 = constant [[2.0, 4.0], [6.0, 8.0]] : f32[2, 2]
    -     return %2, %3
    +     return %2, %4
        }
    """
    check_pass(pruned(fold), diff)


def test_denormals_flush_as_in_native_code():
    diff = """
        func @main() {
    -     %0 = constant 1e-20 : f32[]
    +     %2 = constant 0.0 : f32[]
    -     %1 = multiply %0, %0 : f32[]
    -     return %1
    +     return %2
        }
    """
    check_pass(pruned(fold), diff)
