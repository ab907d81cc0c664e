"""The JavaScript module that goes with a .wasm file, and the functions that it needs beyond the C interface."""

import json
from importlib import resources
from typing import Any

from tflower.compiler.aot.c_surface import OPTIONAL_TOKEN, is_object, object_ports, sites_by_token
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, PTR, Unit
from tflower.compiler.codegen.support.system.web import imported
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.native.program import Manifest, Port


def define_exports(unit: Unit, stem: str, manifest: Manifest) -> list[str]:
    """The names of those beyond the C interface. `STEM_callback` gives the `tflower_callback` that calls JavaScript."""
    if objects := object_ports(manifest.main.description):
        raise UnimplementedError(f"'{objects[0]}' holds objects of the host, which JavaScript cannot pass")
    with unit.function(f"{stem}_callback", PTR, []):
        llvm.return_(imported("callback", I32, PTR, PTR, I32, PTR, I32))
    return [f"{stem}_callback", "malloc", "free"]


def module_text(stem: str, file: str, manifest: Manifest) -> str:
    description = manifest.main.description
    sites = [site for found in sites_by_token(manifest.parts).values() for _, site in found]
    used = {port.dtype for port in (*description.inputs, *description.outputs)}
    used |= {dtype for site in sites for dtype in (*site.operands, *site.results)}
    model = {
        "file": file,
        "stem": stem,
        "inputs": list(map(_port, description.inputs)),
        "outputs": list(map(_port, description.outputs)),
        "tokens": list(dict.fromkeys(site.token for site in sites if site.token != OPTIONAL_TOKEN)),
        "dtypes": [_dtype(dtype) for dtype in dtypes.ALL if dtype in used and not is_object(dtype)],
    }
    template = resources.files(__package__).joinpath("module.mjs").read_text("utf-8")
    return template.replace("/* The model. */ null", json.dumps(model).replace("<", r"\u003c"))


def _port(port: Port) -> dict[str, Any]:
    return {"name": port.name, "dtype": port.dtype.name, "shape": port.shape}


def _dtype(dtype: DType) -> dict[str, Any]:
    """A complex number is two items of its typed array, and a 16-bit float is given as its bits."""
    if dtype is dtypes.string:
        return {"name": dtype.name, "number": dtype.as_datatype_enum, "array": "Array", "items": 1}
    items = 2 if dtype.is_complex else 1
    bits = 8 * dtype.size // items
    kind = "Float" if dtype.kind in "fc" and bits > 16 else "Int" if dtype.kind == "i" else "Uint"
    array = f"{'Big' * (bits == 64 and kind != 'Float')}{kind}{bits}Array"
    return {"name": dtype.name, "number": dtype.as_datatype_enum, "array": array, "items": items}
