from passes import check_pass
from tflower.passes.graph.inline import inline


def test_calls_are_expanded_unless_noinline():
    diff = """
        func @main(%x: f32[2]) {
    -     %0 = call @twice %x : f32[*]
    +     %2 = tf.AddV2 %x, %x : f32[*]
    -     %1 = call @kept %0 : f32[*]
    +     %1 = call @kept %2 : f32[*]
          return %1
        }

        func @kept(%0: f32[*]) noinline {
          %1 = tf.Neg %0 : f32[*]
          return %1
        }
    -
    -   func @twice(%0: f32[*]) {
    -     %1 = tf.AddV2 %0, %0 : f32[*]
    -     return %1
    -   }
    """
    check_pass(inline, diff)


def test_a_shape_declared_on_the_call_is_still_checked():
    diff = """
        func @main(%x: f32[?]) {
    -     %0 = call @same %x : f32[3]
    +     %1 = tf.EnsureShape %x {T = f32, shape = shape[3]} : f32[3]
    -     return %0
    +     return %1
        }
    -
    -   func @same(%0: f32[*]) {
    -     return %0
    -   }
    """
    check_pass(inline, diff)


def test_recursion_stays():
    diff = """
        func @main(%n: i32[]) {
          %0 = call @down %n : i32[]
          return %0
        }

        func @down(%0: i32[]) {
          %1 = constant 1 : i32[]
          %2 = less %1, %0 : bool[]
          %3 = if %2 : i32[] {
            %4 = subtract %0, %1 : i32[]
            %5 = call @down %4 : i32[]
            yield %5
          } else {
            yield %0
          }
          return %3
        }
    """
    check_pass(inline, diff)


def test_a_large_function_is_inlined_only_if_it_has_one_call(monkeypatch):
    monkeypatch.setattr("tflower.passes.graph.inline._LARGEST_COPIED", 0)
    diff = """
        func @main(%x: f32[]) {
    -     %0 = call @once %x : f32[]
    +     %0 = abs %x : f32[]
          %1 = call @twice %0 : f32[]
          %2 = call @twice %1 : f32[]
          return %2
        }

    -   func @once(%0: f32[]) {
    -     %1 = abs %0 : f32[]
    -     return %1
    -   }
    -
        func @twice(%0: f32[]) {
          %1 = negate %0 : f32[]
          return %1
        }
    """
    check_pass(inline, diff)
