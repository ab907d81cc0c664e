"""What many ops need, such as a hash or an optimizer's rule, as functions: a model compiles each of them once."""

from collections.abc import Callable, Sequence
from functools import wraps

from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import CALL, Block, Function, Module, Symbol, Type, Value
from tflower.compiler.ir.rewriting import Substitution

_FUNCTIONS: dict[str, Function] = {}


def shared(lower: Callable[..., Sequence[Value]]) -> Callable[..., list[Value]]:
    """The function knows only its operands' dtypes and ranks, and its keywords; its results' sizes are new values.

    If it has results, it must not fail: only the errors of a procedure name the node that calls it.
    """

    @wraps(lower)
    def call(*operands: Value, **settings: object) -> list[Value]:
        forms = [
            *(f"{x.dtype.name}_{x.rank}" for x in operands),
            *(str(getattr(x, "name", x)) for x in settings.values()),
        ]
        name = ".".join(["tflower", lower.__name__.lstrip("_"), *forms])
        if name not in _FUNCTIONS:
            body = Block([Value(Type(x.dtype, (None,) * x.rank)).bind_unknown_dims() for x in operands])
            with building(body):
                body.results = list(lower(*body.params, **settings))
            _FUNCTIONS[name] = Function(name, body, noinline=True)
        types = [result.type.erased() for result in _FUNCTIONS[name].body.results]
        op = current().create(CALL, operands, types, {"callee": Symbol(name)})
        return [result.bind_unknown_dims() for result in op.results]

    return call


def add_shared_functions(module: Module) -> None:
    """Give a module that has just been lowered its own copy of each that it calls."""
    pending = list(module.functions.values()) if _FUNCTIONS else []
    for function in pending:
        for op in function.body.walk():
            if op.kind is CALL and (name := op.attrs["callee"].name) not in module.functions:
                module.functions[name] = Function(name, Substitution().copy_block(_FUNCTIONS[name].body), noinline=True)
                pending.append(module.functions[name])
