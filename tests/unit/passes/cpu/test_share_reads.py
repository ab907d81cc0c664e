import numpy as np
import pytest

import tflower.v1 as tf
from passes import check_pass
from tflower import errors
from tflower.passes.cpu.share_reads import share_reads

GET = 'list_get %v [0] {code = 9, message = "unset"} : f32[2, 2]'
DOT = "{batch = 0, depth = 1} : f32[2, 2]"


def test_weights_are_read_again_only_after_a_write():
    diff = f"""
        func @main(%x: f32[2, 2]) {{
          %v = variable {{name = "v"}} : variant[]
          list_set %v, %x [0]
          %a = {GET}
          %y = dot %x, %a {DOT}
    -     %b = {GET}
    -     %z = dot %y, %b {DOT}
    +     %z = dot %y, %a {DOT}
          list_set %v, %z [0]
          %c = {GET}
          %r = dot %z, %c {DOT}
          return %r
        }}
    """
    check_pass(share_reads, diff)


def test_a_scalar_is_read_once_but_anew_in_each_step_of_a_loop():
    get = GET.replace("f32[2, 2]", "f32[]")
    diff = f"""
        func @main(%x: f32[]) {{
          %v = variable {{name = "v"}} : variant[]
          list_set %v, %x [0]
          %a = {get}
    -     %b = {get}
    -     %sum = add %a, %b
    +     %sum = add %a, %a
          %r = while %sum (%y) {{
            %flag = {get}
            %goes_on = less %flag, %x
            yield %goes_on
          }} do (%z) {{
            yield %z
          }}
          return %r
        }}
    """
    check_pass(share_reads, diff)


def test_a_call_changes_only_the_variables_that_it_is_given():
    other = GET.replace("%v", "%w")
    diff = f"""
        func @main(%x: f32[2, 2]) {{
          %v = variable {{name = "v"}} : variant[]
          %w = variable {{name = "w"}} : variant[]
          list_set %v, %x [0]
          list_set %w, %x [0]
          %a = {GET}
          %b = {other}
          %y = dot %a, %b {DOT}
          call @keep %v, %y
          %c = {GET}
    -     %d = {other}
    -     %z = dot %c, %d {DOT}
    +     %z = dot %c, %b {DOT}
          return %z
        }}
        func @keep(%list: variant[], %value: f32[2, 2]) {{
          list_set %list, %value [0]
          return
        }}
    """
    check_pass(share_reads, diff)


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def powers(weights, count, also=list):
    def step(i, y):
        with tf.control_dependencies(also()):
            return i + 1, y @ weights.read_value()

    return tf.while_loop(lambda i, _: i < count, step, [0, tf.eye(2)])[1]


def test_a_loop_that_never_runs_needs_no_weights(sess):
    weights, count = tf.Variable(2 * tf.eye(2), name="w", use_resource=True), tf.placeholder(tf.int32, [])
    y = powers(weights, count)
    assert sess.run(y, {count: 0})[0, 0] == 1
    with pytest.raises(errors.FailedPreconditionError, match="w"):
        sess.run(y, {count: 1})
    sess.run(weights.initializer)
    assert sess.run(y, {count: 3})[0, 0] == 8


@pytest.mark.parametrize("writer", ["op", "callback"])
def test_a_loop_sees_its_own_writes(writer, sess):
    weights = tf.Variable(tf.eye(2), use_resource=True)
    grow = weights.assign_add(np.eye(2, dtype=np.float32))
    also = {
        "op": lambda: [weights.assign_add(tf.eye(2))],
        "callback": lambda: [tf.py_func(lambda: sess.run(grow), [], tf.float32)],
    }
    y = powers(weights, 3, also[writer])
    sess.run(weights.initializer)
    assert sess.run(y)[0, 0] == 2 * 3 * 4
