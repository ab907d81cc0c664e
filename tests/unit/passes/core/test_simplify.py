from passes import check_pass, pruned
from tflower.passes.core.simplify import simplify


def test_neutral_operands_go_but_adding_plus_zero_stays():
    diff = """
        func @main(%x: f32[]) {
    -     %0 = constant 1.0 : f32[]
          %1 = constant 0.0 : f32[]
    -     %2 = multiply %0, %x : f32[]
    -     %3 = subtract %2, %1 : f32[]
    -     %4 = add %3, %1 : f32[]
    +     %4 = add %x, %1 : f32[]
          return %4
        }
    """
    check_pass(pruned(simplify), diff)


def test_only_an_exact_reciprocal_replaces_a_division():
    diff = """
        func @main(%x: f32[]) {
    -     %0 = constant 8.0 : f32[]
          %1 = constant 3.0 : f32[]
    -     %2 = divide %x, %0 : f32[]
    +     %4 = constant 0.125 : f32[]
    +     %5 = multiply %x, %4 : f32[]
    -     %3 = divide %2, %1 : f32[]
    +     %3 = divide %5, %1 : f32[]
          return %3
        }
    """
    check_pass(pruned(simplify), diff)


def test_arithmetic_moves_before_a_broadcast():
    diff = """
        func @main(%x: f32[3]) {
    +     %2 = exp %x : f32[3]
    -     %0 = broadcast %x {axes = [1]} : f32[5, 3]
    +     %3 = broadcast %2 {axes = [1]} : f32[5, 3]
    -     %1 = exp %0 : f32[5, 3]
    -     return %1
    +     return %3
        }
    """
    check_pass(pruned(simplify), diff)


def test_transposes_cancel():
    diff = """
        func @main(%x: f32[2, 3]) {
    -     %0 = transpose %x {order = [1, 0]} : f32[3, 2]
    -     %1 = transpose %0 {order = [1, 0]} : f32[2, 3]
    -     return %1
    +     return %x
        }
    """
    check_pass(pruned(simplify), diff)


def test_a_decided_branch_and_a_passed_check_go():
    diff = """
        func @main(%x: f32[2]) {
    -     %0 = constant true : bool[]
    -     check %0 {code = 3, message = "never"}
    -     %1 = if %0 : f32[2] {
    -       %2 = exp %x : f32[2]
    +     %3 = exp %x : f32[2]
    -       yield %2
    -     } else {
    -       yield %x
    -     }
    -     return %1
    +     return %3
        }
    """
    check_pass(pruned(simplify), diff)
