"""StableHLO files, which are told by their contents."""

import os
import re

from tflower.compiler.frontend.stablehlo.importing import Importer
from tflower.compiler.frontend.stablehlo.parser import parse
from tflower.compiler.frontend.stablehlo.serialized import MAGIC, as_text
from tflower.compiler.ir.nodes import Module
from tflower.runtime.os.files import FilePath, read_bytes
from tflower.runtime.os.folders import is_file

_START = re.compile(rb'(?:\s|//.*)*+(?:module\s*(?:[@{]|attributes)|"?(?:func\.func|builtin\.module)\b|#\w+ = loc\()')
_HEAD_BYTES = 1 << 16


def is_stablehlo(path: FilePath) -> bool:
    head = read_bytes(path, _HEAD_BYTES) if is_file(path) else b""
    return head.startswith(MAGIC) or bool(_START.match(head))


def read_stablehlo(path: FilePath) -> Module:
    origin = f"'{os.fspath(path)}'"
    return Module(Importer(parse(as_text(read_bytes(path), origin), origin)).functions())
