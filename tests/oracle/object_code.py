"""Spares LLVM the texts that it has compiled before, in this run or an earlier one. tflower's own work is all done."""

import sys
from concurrent.futures import Future
from pathlib import Path

import kept

from tflower.compiler.codegen.llvm import machine


def reuse():
    version, translate_on = kept.version(sys.executable, Path(machine.__file__)), machine.translate_on

    def translate_once(pool, part, target):
        file = kept.path("objects", version, tuple(part), target)
        if not file.exists():
            kept.write(file, translate_on(pool, part, target).result())
        (done := Future()).set_result(file.read_bytes())
        return done

    machine.translate_on = translate_once
