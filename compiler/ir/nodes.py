"""Values, ops, blocks, functions and modules.

A dimension is a number, or an SSA value of type `i64[]`, so `f32[%n, 3]` is a type and `%n` counts as used by it.
Where a size first becomes known at run time (a parameter, a callback's result), the tensor *binds* the dimension.
The `tf` dialect may also leave a dimension (`None`) unknown. A value of unknown rank is a *box*.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeAlias

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType

Dim: TypeAlias = "int | Value"
Shape: TypeAlias = "tuple[Dim, ...]"
PartialShape: TypeAlias = "tuple[Dim | None, ...] | None"
Operand: TypeAlias = "Value | bool | int | float | complex"


class Trait(enum.Flag):
    """What a pass may assume about an op. An op with no trait is a pure function of its operands."""

    NONE = 0
    READS = enum.auto()
    """Its results depend on state, or are fresh state: it may be dropped, but not merged, folded or moved."""
    WRITES = enum.auto()
    """It changes state: it runs exactly once, in its place."""
    CHECKS = enum.auto()
    """It is there to fail: it may be merged with an equal op before it, but not dropped."""
    OPAQUE = enum.auto()
    """Its meaning is not the compiler's to know: it is never folded."""
    ELEMENTWISE = enum.auto()
    """Each element of the result depends on the same element of each operand."""
    VIEW = enum.auto()
    """Each element of the result is an element of the first operand, at an index that is linear in its own."""

    # Passes combine the traits of every op, and the inherited operators are slow.
    __hash__ = object.__hash__

    @cache
    def __bool__(self) -> bool:
        return bool(self.value)

    @cache
    def __and__(self, other: Trait) -> Trait:
        return Trait(self.value & other.value)

    @cache
    def __or__(self, other: Trait) -> Trait:
        return Trait(self.value | other.value)


@dataclass(frozen=True, eq=False)
class Kind:
    """What an op is. Each dialect extends this with what it knows of its ops."""

    name: str
    traits: Trait = Trait.NONE

    def __post_init__(self) -> None:
        _KINDS[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """The cache holds the functions that host ops take. Kinds are compared by identity, so they go by name."""
        return _kind_named, (self.name,)

    def __repr__(self) -> str:
        return self.name


_KINDS: dict[str, Kind] = {}


def _kind_named(name: str) -> Kind:
    return _KINDS[name]


CONSTANT = Kind("constant")
"""`{value}`: an array."""
IF = Kind("if")
"""Runs its first region if the one operand is true, else its second. Neither has parameters."""
WHILE = Kind("while")
"""The operands start the state. Both regions take the state: the first yields whether to go on, the second the next."""
CALL = Kind("call")
"""`{callee}`: the `Symbol` of the function to run."""
KERNEL = Kind("kernel")
"""Fused ops. The region takes the operands and yields the results; only those live in memory."""
STRIPS = Kind("strips")
"""Cuts its operands and results into as many equal stretches as its index says. Its region's kernels compute one."""
SECTIONS = Kind("sections")
"""Regions of kernels that run at once if the number of `{threads}` is in that range. It gives what they all yield."""
FUSED = (KERNEL, STRIPS, SECTIONS)
STRUCTURE = {kind.name: kind for kind in (CONSTANT, IF, WHILE, CALL, *FUSED)}


class UnknownRank(Exception):
    """The shape of a box was asked for."""


_NUMBERS = frozenset({int})
_new = object.__new__


class Type(NamedTuple):
    dtype: DType
    shape: PartialShape

    @property
    def is_static(self) -> bool:
        return self.shape is not None and _NUMBERS.issuperset(map(type, self.shape))

    def erased(self) -> Type:
        """This type with its run-time dimensions unknown."""
        if self.is_static:
            return self
        return Type(self.dtype, self.shape and tuple(dim if isinstance(dim, int) else None for dim in self.shape))


INDEX = Type(dtypes.int64, ())


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    if reflected:
        return lambda self, other: Value.operators[name](other, self)
    return lambda self, other: Value.operators[name](self, other)


class Value:
    """The result of an op, a parameter of a block, or a dimension that one of these binds.

    Arithmetic and ordering operators add core ops at the builder's place. `==` is identity, so two shapes compare
    equal exactly when they are known to be.
    """

    __slots__ = ("binder", "contents", "dtype", "is_size", "is_static", "known", "op", "type")
    __array_ufunc__ = None  # NumPy scalars defer to the reflected operators.
    operators: ClassVar[dict[str, Callable[..., Value]]] = {}

    def __init__(self, type: Type, op: Op | None = None, binder: Value | None = None) -> None:
        self.retype(type)
        self.op = op
        self.binder = binder
        self.known: Array | None = None  # Its elements, where the builder could work them out.
        self.is_size = False  # Whether it is a scalar that `core.dims` has followed as far as it can.
        self.contents: Any = None  # While lowering: what the list that it refers to holds.

    def retype(self, type: Type) -> None:
        """The only way to change the type, as passes ask for these parts of it very often."""
        self.dtype, shape = self.type = type
        self.is_static = type.is_static if shape else shape is not None

    def twin(self, op: Op | None = None) -> Value:
        """A new value of the same type. Passes make so many that they cannot look at its shape again."""
        twin = _new(Value)
        twin.type, twin.dtype, twin.is_static, twin.op = self.type, self.dtype, self.is_static, op
        twin.binder = twin.known = twin.contents = None
        twin.is_size = False
        return twin

    @property
    def is_box(self) -> bool:
        return self.type.shape is None

    @property
    def shape(self) -> Shape:
        if (shape := self.type.shape) is None:
            raise UnknownRank
        return shape  # type: ignore[return-value]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static_size(self) -> int | None:
        """The number of elements, if no dimension waits for run time."""
        return math.prod(self.type.shape) if self.is_static else None  # type: ignore[arg-type]

    @property
    def fixed_bytes(self) -> int:
        """Those of the elements, or 0 if a dimension waits for run time."""
        return (self.static_size or 0) * self.dtype.size

    def bind_unknown_dims(self) -> Value:
        """Give each unknown dimension a name of its own."""
        if self.type.shape and None in self.type.shape:
            shape = tuple(Value(INDEX, self.op, self) if dim is None else dim for dim in self.type.shape)
            self.retype(Type(self.dtype, shape))
        return self

    def bound_dims(self) -> list[tuple[int, Value]]:
        """The axes whose sizes this value brings into scope, with the names it gives them."""
        if self.is_static or not (shape := self.type.shape):
            return []
        return [(axis, dim) for axis, dim in enumerate(shape) if type(dim) is Value and dim.binder is self]

    def free_dims(self) -> list[Value]:
        if self.is_static or not (shape := self.type.shape):
            return []
        return [dim for dim in shape if type(dim) is Value and dim.binder is not self]

    def defined_by(self, kind: Kind) -> Op | None:
        return self.op if self.op is not None and self.op.kind is kind and self.binder is None else None

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth until run time")

    def __repr__(self) -> str:
        shape = "*" if self.type.shape is None else ",".join(str(d) if isinstance(d, int) else "?" for d in self.shape)
        return f"{self.dtype.short}[{shape}]"

    def __neg__(self) -> Value:
        return Value.operators["negate"](self)

    def __invert__(self) -> Value:
        return Value.operators["invert"](self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("floor_mod"), _operator("floor_mod", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)


class Op:
    """One operation. `indices` are further operands that may be plain numbers; `node` is where it came from."""

    __slots__ = ("attrs", "indices", "kind", "node", "operands", "regions", "results")

    def __init__(
        self,
        kind: Kind,
        operands: Iterable[Value],
        types: Iterable[Type],
        attrs: Mapping[str, Any] | None = None,
        *,
        indices: Iterable[Dim] = (),
        regions: Iterable[Block] = (),
        node: str = "",
    ) -> None:
        self.kind = kind
        self.operands = tuple(operands)
        self.indices = tuple(indices)
        self.attrs = attrs or {}
        self.regions = tuple(regions)
        self.results = tuple([Value(type, self) for type in types])
        self.node = node
        if kind is CONSTANT:
            self.result.known = self.attrs["value"]

    @property
    def operand(self) -> Value:
        return self.operands[0]

    @property
    def result(self) -> Value:
        return self.results[0]

    def twin(self, operands: tuple[Value, ...]) -> Op:
        """The same op on other operands, with new results."""
        twin = _new(Op)
        twin.kind, twin.attrs, twin.node = self.kind, self.attrs, self.node
        twin.operands, twin.indices, twin.regions = operands, self.indices, self.regions
        twin.results = (
            (self.results[0].twin(twin),) if len(self.results) == 1 else tuple(x.twin(twin) for x in self.results)
        )
        if self.kind is CONSTANT:
            twin.result.known = self.attrs["value"]
        return twin

    def take_over(self, results: Iterable[Value]) -> Op:
        """Define these values, in place of the ops that did. Their users need no change."""
        self.results = tuple(results)
        for result in self.results:
            result.op = self
        return self

    def uses(self) -> list[Value]:
        """The values that the op itself needs, leaving aside its regions."""
        used = [*self.operands]
        if self.indices:
            used += [index for index in self.indices if type(index) is Value]
        for result in self.results:
            if not result.is_static and result.type.shape:
                used += result.free_dims()
        return used

    def captures(self) -> list[Value]:
        """The values from outside that its regions use, each once."""
        if not self.regions:
            return []
        return list(dict.fromkeys(value for region in self.regions for value in region.captures()))

    def __repr__(self) -> str:
        return f"{self.kind.name}{list(self.operands)} -> {list(self.results)}"


@dataclass(eq=False)
class Block:
    """Ops in the order that they take effect. A region is one block, and sees the values defined around it."""

    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Every op, each before those of its regions."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def captures(self) -> list[Value]:
        """The values from outside that the block uses, each once."""
        used = [dim for param in self.params for dim in param.free_dims()]
        defined = set(self.params)
        for op in self.ops:
            used += op.uses() + op.captures() if op.regions else op.uses()
            defined.update(op.results)
        used += self.results
        return [value for value in dict.fromkeys(used) if value not in defined and value.binder not in defined]


def owner(value: Value) -> Value:
    """The parameter or result whose definition brings `value` into scope."""
    return value if value.binder is None else value.binder


@dataclass(eq=False)
class Function:
    """`inputs` and `outputs` are what callers outside the module call the parameters and results."""

    name: str
    body: Block
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    noinline: bool = False


ENTRY = "main"


@dataclass(eq=False)
class Module:
    functions: dict[str, Function] = field(default_factory=dict)

    @property
    def entry(self) -> Function:
        return self.functions[ENTRY]

    def walk(self) -> Iterator[Op]:
        return chain.from_iterable(function.body.walk() for function in self.functions.values())

    def kinds(self) -> set[Kind]:
        return {op.kind for op in self.walk()}

    @property
    def is_fused(self) -> bool:
        return KERNEL in self.kinds()


@dataclass(frozen=True)
class Symbol:
    """An attribute that names a function of the module."""

    name: str


def callees(op: Op) -> list[str]:
    """The functions that an op calls or refers to."""
    return [value.name for value in op.attrs.values() if isinstance(value, Symbol)]
