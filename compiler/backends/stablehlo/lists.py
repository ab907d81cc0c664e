"""Lists as tensors. StableHLO has only values, so each list that a region changes becomes part of its state."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.backends.stablehlo.capacities import capacities
from tflower.compiler.backends.stablehlo.families import ElementTypes, Families, is_list, refuse
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import IF, WHILE, Block, Dim, Op, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.runtime import dtypes

_WRITES = (p.LIST_SET, p.LIST_RESIZE)
_ON_LISTS = (*_WRITES, p.LIST_NEW, p.LIST_COPY, p.LIST_SIZE, p.LIST_HAS, p.LIST_GET, p.LIST_LOCK, p.LIST_UNLOCK)


def thread_lists(body: Block) -> Block:
    """A function's body without lists. One that gets lists from outside is left as it is, to be reported."""
    ops = list(body.walk())
    outside = [
        *body.params,
        *body.results,
        *(r for op in ops if op.kind not in (*_ON_LISTS, IF, WHILE) for r in op.results),
    ]
    if any(map(is_list, outside)) or not any(op.kind is p.LIST_NEW for op in ops):
        return body
    threading = _Threading(body)
    threaded = threading.values.copy_block(Block(body.params))
    with building(threaded):
        threading.run(body)
    threaded.results = [threading.values[result] for result in body.results]
    return threaded


def _has_lists(op: Op) -> bool:
    inside = (inner for region in op.regions for inner in region.walk())
    return any(is_list(value) for each in (op, *inside) for value in (*each.operands, *each.results))


class _Slots(NamedTuple):
    data: Value  # [slots, ...], as long along each axis as the longest element so far.
    held: Value  # Whether each slot has been written.
    sizes: dict[int, Value]  # Of each element, along those of its axes where they may differ.
    used: Value | None  # How many of the slots exist, if there is room for all that ever will.

    @property
    def length(self) -> Dim:
        return self.data.shape[0] if self.used is None else core.as_dim(self.used)

    @staticmethod
    def of(tensors: Iterator[Value], ragged_axes: Iterable[int], is_bounded: bool) -> "_Slots":
        data, held, sizes = next(tensors), next(tensors), {axis: next(tensors) for axis in ragged_axes}
        return _Slots(data, held, sizes, next(tensors) if is_bounded else None)

    def tensors(self) -> list[Value]:
        return [self.data, self.held, *self.sizes.values(), *([] if self.used is None else [self.used])]

    def taking(self, tensors: Iterator[Value]) -> "_Slots":
        """Slots of the same form as these."""
        return _Slots.of(tensors, self.sizes, self.used is not None)

    def resized(self, count: Dim) -> "_Slots":
        if self.used is not None:
            return self._replace(held=self.held & (core.iota(self.held.shape) < count), used=core.scalar(count))
        return self.taking(core.pad(x, [0] * x.rank, [count, *x.shape[1:]]) for x in self.tensors())

    def get(self, index: Dim) -> Value:
        sizes = {axis: core.as_dim(core.pick(each, index)) for axis, each in self.sizes.items()}
        shape = [sizes.get(axis, size) for axis, size in enumerate(self.data.shape[1:])]
        return core.reshape(core.slice_(self.data, [index, *[0] * len(shape)], [1, *shape]), shape)

    def set(self, index: Dim, element: Value) -> "_Slots":
        count, *room = self.data.shape
        shape = [element.shape[axis] if axis in self.sizes else size for axis, size in enumerate(room)]
        grown = self._replace(data=core.pad(self.data, [0] * self.data.rank, [count, *map(core.larger, room, shape)]))
        parts = [core.reshape(element, shape), core.constant(True), *(core.scalar(shape[axis]) for axis in self.sizes)]
        rows = zip(grown.tensors(), parts)
        written = [core.update(x, core.expand_dims(part, 0), [index, *[0] * part.rank]) for x, part in rows]
        return self.taking(iter([*written, *self.tensors()[len(written) :]]))


class _Threading:
    """A reference that is not always the same list is passed as a copy of the list.

    That is right as long as neither side changes it afterwards, which TensorFlow's lists keep to. `shared` checks it.
    """

    def __init__(self, body: Block) -> None:
        self.families = Families(body)
        self.elements, self.capacities = ElementTypes(body, self.families), capacities(body, self.families)
        self.values = Substitution()
        self.lists: dict[Value, _Slots] = {}
        self.shared: set[Value] = set()
        self.changing: list[Value] = []  # The lists that the loops around change.

    def run(self, block: Block) -> None:
        for op in block.ops:
            current().node = op.node
            if op.kind in _ON_LISTS:
                self.on_list(op)
            elif op.regions and _has_lists(op):
                (self.branch if op.kind is IF else self.loop)(op)
            else:
                current().append(self.values.copy_op(op))

    def on_list(self, op: Op) -> None:
        (index,) = [self.values.dim(index) for index in op.indices] or [0]
        if op.kind is p.LIST_NEW:
            self.define(op.result, self.empty(op, index))
            return
        identity = self.families.identity(op.operand)
        slots = self.lists[identity]
        size = slots.length
        if op.kind in _WRITES and identity in self.shared:
            raise refuse(op, "a change to a list that has several names")
        if op.kind is p.LIST_COPY:
            self.define(op.result, slots)
        elif op.kind is p.LIST_SIZE:
            self.values.replace(op.results, [core.scalar(size, dtypes.int64)])
        elif op.kind is p.LIST_HAS:
            inside = (core.scalar(index, dtypes.int64) >= 0) & (index < size)
            self.values.replace(op.results, [inside & core.gather(slots.held, [core.scalar(index, dtypes.int64)])])
        elif op.kind is p.LIST_GET:
            element, own = slots.get(index), dict(op.result.bound_dims())
            shape = [element.shape[a] if a in own else self.values.dim(n) for a, n in enumerate(op.result.shape)]
            self.values.replace(op.results, [core.reshape(element, shape)])
        elif op.kind is p.LIST_RESIZE:
            self.lists[identity] = slots.resized(index)
        elif op.kind is p.LIST_SET:
            self.lists[identity] = slots.set(index, self.values[op.operands[1]])

    def empty(self, op: Op, size: Dim) -> _Slots:
        dtype, shape = self.values.type(self.elements.of(op.result))
        capacity = self.capacities.get(self.families.family(op.result))
        size, used = (size, None) if capacity is None else (capacity, core.scalar(size))
        data = core.zeros([size, *(0 if length is None else length for length in shape or ())], dtype)
        sizes = {axis: core.zeros([size], dtypes.int64) for axis in self.ragged_axes(op.result)}
        return _Slots(data, core.zeros([size], dtypes.bool_), sizes, used)

    def ragged_axes(self, reference: Value) -> list[int]:
        return [axis for axis, size in enumerate(self.elements.of(reference).shape or ()) if size is None]

    def slots_from(self, reference: Value, parts: Iterator[Value]) -> _Slots:
        return _Slots.of(parts, self.ragged_axes(reference), self.families.family(reference) in self.capacities)

    def define(self, reference: Value, slots: _Slots) -> None:
        self.lists[reference] = slots
        self.shared.discard(reference)

    def written_in(self, op: Op) -> list[Value]:
        writes = (inner for region in op.regions for inner in region.walk() if inner.kind in _WRITES)
        identities = dict.fromkeys(self.families.identity(write.operand) for write in writes)
        return [identity for identity in identities if identity in self.lists]

    def travels(self, name: Value) -> bool:
        """Whether a result or a parameter needs a place in the state, rather than being a list known outside."""
        return self.families.identity(name) is name

    def pack(self, op: Op, values: Iterable[Value], written: Sequence[Value]) -> list[Value]:
        """The state that stands for `values`, which pair with the op's results, and for the lists it changes."""
        state: list[Value] = []
        for value, result in zip(values, op.results):
            if not is_list(value):
                state.append(self.values[value])
            elif self.travels(result):
                identity = self.families.identity(value)
                if identity in self.changing:
                    raise refuse(op, "a change to a list that has several names")
                self.shared.add(identity)
                state += self.lists[identity].tensors()
        return state + [part for identity in written for part in self.lists[identity].tensors()]

    def unpack(self, names: Iterable[Value], written: Sequence[Value], state: Sequence[Value]) -> None:
        parts = iter(state)
        for name in names:
            if not is_list(name):
                self.values.replace([name], [next(parts)])
            elif self.travels(name):
                self.lists[name] = self.slots_from(name, parts)
                self.shared.add(name)
        self.lists.update({identity: self.slots_from(identity, parts) for identity in written})

    def traced(
        self, block: Block, written: Sequence[Value], ending: Callable[[], list[Value]]
    ) -> Callable[..., list[Value]]:
        """A region as a function of its state. What it does to the lists outside shows only in what it gives."""

        def trace(*state: Value) -> list[Value]:
            outside = dict(self.lists)
            if state:
                self.unpack(block.params, written, state)
            self.run(block)
            results = ending()
            self.lists = outside
            return results

        return trace

    def branch(self, op: Op) -> None:
        written = self.written_in(op)
        first, second = op.regions
        if_true = self.traced(first, written, lambda: self.pack(op, first.results, written))
        if_false = self.traced(second, written, lambda: self.pack(op, second.results, written))
        self.unpack(op.results, written, core.cond(self.values[op.operand], if_true, if_false))

    def loop(self, op: Op) -> None:
        written, (test, step) = self.written_in(op), op.regions
        if any(inner.kind in _WRITES for inner in test.walk()):
            raise refuse(op, "a loop whose condition changes a list")
        self.changing += written
        condition = self.traced(test, written, lambda: [self.values[test.results[0]]])
        body = self.traced(step, written, lambda: self.pack(op, step.results, written))
        state = core.while_loop(lambda *state: condition(*state)[0], body, self.pack(op, op.operands, written))
        del self.changing[len(self.changing) - len(written) :]
        self.unpack(op.results, written, state)
