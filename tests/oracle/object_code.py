"""Spares LLVM the texts that it has compiled before, in this run or an earlier one. tflower's own work is all done."""

import sys
from pathlib import Path

import kept

from tflower.compiler.codegen.llvm import machine


def reuse():
    translate, version = machine.translate, kept.version(sys.executable, Path(machine.__file__))

    def translate_once(*arguments, **options):
        file = kept.path("objects", version, arguments, options)
        if not file.exists():
            kept.write(file, translate(*arguments, **options))
        return file.read_bytes()

    machine.translate = translate_once
