"""`AddN` and `ZerosLike` of TensorLists and optionals, which gradients need. A missing element counts as zero."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.list_elements import each
from tflower.compiler.ops.common import boxes


def _may_hold_any(handle: Value) -> bool:
    held = core.contents(handle)
    held.was_read = True  # So a loop that writes to it later is lowered again.
    return held.is_set


def zeros_like_list(handle: Value) -> Value:
    result = core.list_new(core.list_size(handle), core.contents(handle))

    def zero(i: Value) -> None:
        x = core.list_get(handle, i)
        core.list_set(result, i, zeros_like_list(x) if x.contents else boxes.zeros_like(x))

    if _may_hold_any(handle):
        each(core.list_size(handle), lambda i: core.when(core.list_has(handle, i), lambda: zero(i)))
    return result


def add_lists(a: Value, b: Value) -> Value:
    size = core.list_size(b)
    core.agree([core.list_size(a)], [size], "Trying to add two lists of tensors with different lengths: {} vs. {}")
    if not _may_hold_any(b):
        return a
    total = core.list_copy(a)
    core.contents(total).absorb(core.contents(b))

    def add(i: Value) -> None:
        y = core.list_get(b, i)

        def both() -> list[Value]:
            x = core.list_get(total, i)
            return [add_lists(x, y) if x.contents else boxes.add(x, y)]

        core.list_set(total, i, core.cond(core.list_has(total, i), both, lambda: [y])[0])

    each(size, lambda i: core.when(core.list_has(b, i), lambda: add(i)))
    return total
