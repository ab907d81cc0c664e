"""StableHLO's serialised form, which only its makers' code can read, since it changes with each version."""

import importlib
from typing import Any

from tflower.runtime.errors import DataLossError, UnimplementedError

MAGIC = b"ML\xefR"
_DIALECTS = ("stablehlo", "chlo", "sdy")


def as_text(data: bytes, origin: str) -> str:
    """`data` is MLIR's text or its bytecode."""
    if not data.startswith(MAGIC):
        return data.decode("utf-8", "surrogateescape")
    try:
        ir = importlib.import_module("jaxlib.mlir.ir")
        dialects = {name: importlib.import_module(f"jaxlib.mlir.dialects.{name}") for name in _DIALECTS}
    except ImportError:
        message = f"{origin} is serialised StableHLO, which takes jaxlib to read: pip install 'tflower[stablehlo]'"
        raise UnimplementedError(message) from None
    context, complaints = ir.Context(), list[str]()
    for dialect in dialects.values():
        dialect.register_dialect(context)

    def note(diagnostic: Any) -> bool:
        complaints.append(diagnostic.message)
        return True

    with context.attach_diagnostic_handler(note):
        try:
            module = dialects["stablehlo"].deserialize_portable_artifact(context, data)
        except ValueError:
            reason = "; ".join(complaints)
            raise DataLossError(f"{origin} is damaged, or needs a newer jaxlib: {reason}") from None
    text: str = module.operation.get_asm(print_generic_op_form=True)
    return text
