"""The table of TensorFlow's ops. An op is defined once: a signature, and a lowering to core primitives.

    @op("MatMul", "a: T, b: T -> product: T", ranks=(2, 2))
    def matmul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value: ...

The signature uses TensorFlow's names. An argument's type is a dtype (`int32`), an attribute that holds one (`T`),
a counted list (`N * T`), a list whose dtypes an attribute holds (`*Tin`), or a reference to a variable (`ref T`).
The lowering takes the inputs in order, a list as a list, and returns the outputs likewise. Its keyword-only
parameters are the attributes that it reads, with their defaults; a node's other attributes do not matter.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from tflower.compiler.ir.nodes import Kind, Trait
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
PREFIX = "tf."
_FIXED = {dtype.name: dtype for dtype in dtypes.ALL}


@dataclass(frozen=True)
class Argument:
    """An input or output. `type` is a dtype, or the name of the attribute that holds it."""

    name: str
    type: DType | str
    count: str | None = None  # The attribute that holds the length of a list of one dtype.
    is_mixed: bool = False  # Whether `type` holds a dtype for each element of a list.
    is_ref: bool = False

    @classmethod
    def parse(cls, text: str) -> "Argument":
        name, spec = (part.strip() for part in text.split(":"))
        count, star, type = (part.strip() for part in spec.rpartition("*"))
        is_ref, type = type.startswith("ref "), type.removeprefix("ref ")
        return cls(name, _FIXED.get(type, type), count or None, bool(star and not count), is_ref)

    @property
    def is_list(self) -> bool:
        return self.is_mixed or self.count is not None

    def length(self, attrs: Mapping[str, Any]) -> int:
        if self.is_mixed:
            return len(self.dtypes(attrs))
        return _attribute(attrs, self.count, int) if self.count else 1

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        """The dtype of each of its tensors."""
        if self.is_mixed:
            return list(_attribute(attrs, str(self.type), tuple))
        dtype = self.type if isinstance(self.type, DType) else _attribute(attrs, self.type, DType)
        return [dtype.as_ref if self.is_ref else dtype] * self.length(attrs)


_Attribute = TypeVar("_Attribute")


def _attribute(attrs: Mapping[str, Any], name: str, expected: type[_Attribute]) -> _Attribute:
    value = attrs.get(name)
    if not isinstance(value, expected):
        raise InvalidArgumentError(f"The attribute '{name}' is " + ("missing" if value is None else f"{value!r}"))
    return value


@dataclass(frozen=True, eq=False, repr=False)
class OpDef(Kind):
    """A TensorFlow op; as a kind of the `tf` dialect, its name starts with `tf.`."""

    signature: str = "->"
    lower: Callable[..., Any] = lambda: None  # A structural op has no lowering, and so reads no attributes.
    ranks: Sequence[int | None] = ()
    stated_defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def type(self) -> str:
        """The name that a node gives as its op."""
        return self.name.removeprefix(PREFIX)

    @cached_property
    def inputs(self) -> tuple[Argument, ...]:
        return self._arguments(0)

    @cached_property
    def outputs(self) -> tuple[Argument, ...]:
        return self._arguments(1)

    @cached_property
    def _takes_lists(self) -> bool:
        return any(argument.is_list for argument in self.inputs)

    @cached_property
    def _deciders(self) -> list[tuple[str, int]]:
        """Each attribute that holds an input's dtype, with the first input that has it."""
        names = [argument.type for argument in self.inputs]
        return [(name, at) for at, name in enumerate(names) if isinstance(name, str) and name not in names[:at]]

    def _arguments(self, side: int) -> tuple[Argument, ...]:
        return tuple(Argument.parse(text) for text in self.signature.split("->")[side].split(",") if text.strip())

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The attributes that the lowering reads."""
        parameters = inspect.signature(self.lower, eval_str=True).parameters
        return {name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        read = {name: p.default for name, p in self.parameters.items() if p.default is not p.empty}
        return {**read, **self.stated_defaults}

    def complete(self, attrs: Mapping[str, Any], input_dtypes: Sequence[DType]) -> dict[str, Any]:
        """`attrs` with what they leave out taken from the inputs, or else from the defaults."""
        if not self._takes_lists and len(input_dtypes) == len(self.inputs):
            return {**self.defaults, **{name: input_dtypes[at].base_dtype for name, at in self._deciders}, **attrs}
        attrs = dict(attrs)
        position = 0
        for argument, length in zip(self.inputs, self._lengths(attrs, len(input_dtypes))):
            given = [dtype.base_dtype for dtype in input_dtypes[position : position + length]]
            position += length
            if argument.count:
                attrs.setdefault(argument.count, length)
            if isinstance(argument.type, str) and (argument.is_mixed or given):
                attrs.setdefault(argument.type, tuple(given) if argument.is_mixed else given[0])
        if position != len(input_dtypes):
            raise InvalidArgumentError(f"{self.type} takes {position} inputs, but has {len(input_dtypes)}")
        return {**self.defaults, **attrs}

    def _lengths(self, attrs: Mapping[str, Any], total: int) -> list[int]:
        """How many tensors each input has. A list that is not told has its default length if that fits, as in a file
        whose default attributes were stripped. Those that remain share equally what the others leave."""
        for told in ({**self.defaults, **attrs}, attrs):
            lengths = [a.length(told) if not a.is_list or (a.count or a.type) in told else None for a in self.inputs]
            left, untold = total - sum(filter(None, lengths)), lengths.count(None)
            if left == 0 or (left > 0 and untold):
                break
        return [max(left, 0) // untold if length is None else length for length in lengths]

    def argument_for_each_input(self, attrs: Mapping[str, Any]) -> Iterable[Argument]:
        if not self._takes_lists:
            return self.inputs
        return (argument for argument in self.inputs for _ in range(argument.length(attrs)))

    def input_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        return [dtype for argument in self.inputs for dtype in argument.dtypes(attrs)]

    def output_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        return [dtype for argument in self.outputs for dtype in argument.dtypes(attrs)]


OPS: dict[str, OpDef] = {}


def op(
    names: str,
    signature: str,
    *,
    ranks: Sequence[int | None] = (),
    traits: Trait = Trait.NONE,
    defaults: Mapping[str, Any] | None = None,
) -> Callable[[Lowering], Lowering]:
    """Define the ops in `names`, which spaces separate.

    `ranks` gives, for the first inputs, the one rank that each may have; it is checked, and opens a box.
    `defaults` is for attributes that the lowering does not read, or that differ between ops that share it.
    """

    def define(lower: Lowering) -> Lowering:
        for name in names.split():
            if name in OPS:
                raise ValueError(f"{name} is defined twice")
            OPS[name] = OpDef(PREFIX + name, traits, signature, lower, ranks, defaults or {})
        return lower

    return define


def versions(
    name: str,
    signature: str,
    traits: Trait,
    ranks: Sequence[int | None] = (),
    handles: Sequence[str] = ("ref string", "resource"),
) -> Callable[[Lowering], Lowering]:
    """Define `name`, `nameV2` and so on, which differ only in the type that `&` stands for in the signature."""

    def define(lower: Lowering) -> Lowering:
        for suffix, handle in zip(("", "V2", "V3"), handles):
            op(name + suffix, signature.replace("&", handle), ranks=ranks, traits=traits)(lower)
        return lower

    return define
