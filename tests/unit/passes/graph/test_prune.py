from passes import check_pass
from tflower.passes.graph.prune import prune


def test_unused_ops_go_but_effects_stay():
    diff = """
        func @main(%x: f32[2], %ok: bool[]) {
    -     %0 = exp %x : f32[2]
          %1 = negate %x : f32[2]
          %2 = callback %1 {token = "log"} : f32[2]
    -     %3 = pure_callback %x {token = "pure"} : f32[2]
          check %ok {code = 3, message = "no"}
          return %x
        }
    """
    check_pass(prune, diff)


def test_loop_state_that_only_feeds_itself_goes():
    diff = """
        func @main(%n: i32[], %x: f32[2]) {
          %0 = constant 1 : i32[]
    -     %1, %2 = while %0, %x : i32[], f32[2] (%3: i32[], %4: f32[2]) {
    +     %1 = while %0 : i32[] (%3: i32[]) {
            %5 = less %3, %n : bool[]
            yield %5
    -     } do (%6: i32[], %7: f32[2]) {
    +     } do (%6: i32[]) {
            %8 = add %6, %0 : i32[]
    -       %9 = add %7, %7 : f32[2]
    -       yield %8, %9
    +       yield %8
          }
          return %1
        }
    """
    check_pass(prune, diff)


def test_unused_results_of_a_branch_go():
    diff = """
        func @main(%p: bool[], %x: f32[2]) {
    -     %0, %1 = if %p : f32[2], f32[2] {
    +     %1 = if %p : f32[2] {
    -       %2 = exp %x : f32[2]
    -       yield %2, %x
    +       yield %x
          } else {
            %3 = negate %x : f32[2]
    -       yield %x, %3
    +       yield %3
          }
          return %1
        }
    """
    check_pass(prune, diff)
