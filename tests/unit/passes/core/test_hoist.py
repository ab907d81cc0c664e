from passes import check_pass, pruned
from tflower.passes.core.hoist import hoist


def test_invariant_work_leaves_the_loop_and_checks_stay():
    diff = """
        func @main(%n: i32[], %x: f32[2], %ok: bool[]) {
    +     %10 = exp %x : f32[2]
          %0, %1 = while %n, %x : i32[], f32[2] (%2: i32[], %3: f32[2]) {
            %4 = constant 0 : i32[]
            %5 = less %4, %2 : bool[]
            yield %5
          } do (%6: i32[], %7: f32[2]) {
            check %ok {code = 3, message = "no"}
            %8 = constant 1 : i32[]
            %9 = subtract %6, %8 : i32[]
    -       %10 = exp %x : f32[2]
            %11 = add %7, %10 : f32[2]
            yield %9, %11
          }
          return %1
        }
    """
    check_pass(pruned(hoist), diff)
