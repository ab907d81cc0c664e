"""The options that every command takes."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from tflower.compiler.codegen.llvm.target import TARGETS
from tflower.driver.backends import PRECISIONS
from tflower.driver.options import OptimizerOptions
from tflower.runtime.errors import InvalidArgumentError, NotFoundError

StatedShape = tuple[int | None, ...]


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pb, .pbtxt, .meta or .tfl file, or a SavedModel's folder")
    group = parser.add_argument_group("the model")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument(
        "--input",
        metavar="NAME[=VALUE]",
        help="a tensor to feed, with a .npy file or JSON as its value; or a .npz file of several",
        **repeated,
    )
    group.add_argument("--output", metavar="NAME", help="a tensor to compute", **repeated)
    group.add_argument("--shape", metavar="NAME=?,224,3", type=_shape, help="a tensor's shape; ? may vary", **repeated)
    group.add_argument("--signature", metavar="KEY", help="one of a SavedModel's signatures")
    group.add_argument("--function", metavar="PATH", help="one of a SavedModel's saved functions, such as __call__")
    group.add_argument("--checkpoint", metavar="PREFIX", help="where the variables' values come from")
    group.add_argument(
        "--py-func", metavar="TOKEN=module:function", type=_binding, help="what a PyFunc node calls", **repeated
    )
    group = parser.add_argument_group("optimisation")
    group.add_argument(
        "--precision", choices=PRECISIONS, default="exact", help="how far results may differ from TensorFlow's"
    )
    group.add_argument("--keep-exact", metavar="NODE", help="a node or scope whose weights keep their bits", **repeated)
    group.add_argument("--opt-level", choices=("L0", "L1"), default="L1", help="L1 turns the next three on; L0 off")
    for flag, meaning in (("cse", "merge equal ops"), ("fold", "fold constants"), ("inline", "inline functions")):
        group.add_argument(f"--{flag}", action=argparse.BooleanOptionalAction, help=meaning)


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the machine to compile for (by default, this one)")
    group.add_argument("--target", metavar="TRIPLE", help=", ".join(TARGETS))
    group.add_argument(
        "--cpu",
        metavar="NAME",
        help="native, x86-64, x86-64-v2 to -v4, armv8-a, armv8.1-a or armv8.2-a+dotprod; "
        "with --target, by default the oldest",
    )


def _shape(text: str) -> tuple[str, StatedShape]:
    name, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.strip("[]() ").split(",") if size.strip()]
    if not name or not all(size in ("?", "-1") or (size.isdecimal() and len(size) < 19) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected a name and sizes, as in 'x=?,224,224,3', but got '{text}'")
    return name, tuple(int(size) if size.isdecimal() else None for size in sizes)


def _binding(text: str) -> tuple[str, str]:
    token, _, target = text.rpartition("=")
    if not token or ":" not in target:
        raise argparse.ArgumentTypeError(f"expected a token and a function, as in 'pyfunc_0=numpy:sin', not '{text}'")
    return token, target


def positive(kind: Callable[[str], float]) -> Callable[[str], Any]:
    """An argument type for numbers above 0."""

    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"expected a number above 0, but got '{text}'")
        return value

    return number


def optimizer_options(arguments: argparse.Namespace) -> OptimizerOptions:
    """A flag overrides the level, which it can only do under TensorFlow's L0."""
    flags = arguments.cse, arguments.fold, arguments.inline
    cse, fold, inline = (arguments.opt_level == "L1" if flag is None else flag for flag in flags)
    if cse and fold:
        return OptimizerOptions(do_function_inlining=inline)
    return OptimizerOptions(OptimizerOptions.L0, cse, fold, inline)


def import_function(target: str) -> Callable[..., Any]:
    """`module:function`. The module may also lie in the current folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function: object = pkgutil.resolve_name(target)
    except Exception as error:  # Importing runs the user's code.
        raise NotFoundError(f"Cannot import '{target}': {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InvalidArgumentError(f"'{target}' is a {type(function).__name__}, not a function")
    return function
