"""Runs StableHLO text in XLA or IREE: `consumers.py ENGINE QUESTIONS ANSWERS`. It needs no tflower.

Both files are pickles: a list of (text, list of input lists), and for each its output lists or an error's text.
"""

import pickle
import re
import sys
from pathlib import Path

import numpy as np

_NAMES = {"b": "i1", "i": "i{}", "u": "ui{}", "f": "f{}"}


def with_static_shapes(text, inputs):
    """XLA takes static shapes only. StableHLO's own passes work them out from those of the inputs."""
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    stablehlo.register_stablehlo_passes()
    elements = (_NAMES[x.dtype.kind].format(8 * x.itemsize) for x in inputs)
    types = ",".join(f"tensor<{''.join(f'{n}x' for n in x.shape)}{name}>" for x, name in zip(inputs, elements))
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module(stablehlo-refine-arguments{{types='{types}'}})").run(
            module.operation
        )
        return str(mlir.refine_polymorphic_shapes(module))


def run_in_xla(text, runs):
    import jax
    from jax.extend import backend

    jax.config.update("jax_enable_x64", True)
    cpu, answers, compiled = backend.get_backend("cpu"), [], {}
    options = backend.get_compile_options(1, 1)
    options.env_option_overrides = [("xla_cpu_enable_fast_min_max", False)]  # It would lose NaNs.
    for inputs in runs:
        static = with_static_shapes(text, inputs) if re.search(r"[<x]\?x", text) else text
        if static not in compiled:
            compiled[static] = cpu.compile_and_load(static, cpu.devices()[:1], options)
        answers.append([np.asarray(y) for y in compiled[static].execute([jax.device_put(x) for x in inputs])])
    return answers


def run_in_iree(text, runs):
    from iree import compiler, runtime

    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
    code = compiler.compile_str(text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=flags)
    main = runtime.load_vm_flatbuffer(code, driver="local-sync").main
    answers = [main(*inputs) for inputs in runs]
    return [[np.array(y.to_host()) for y in (ys if isinstance(ys, tuple) else [ys])] for ys in answers]


def answer(run, text, runs):
    try:
        return run(text, runs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    engine, questions, answers = sys.argv[1:]
    run = {"xla": run_in_xla, "iree": run_in_iree}[engine]
    Path(answers).write_bytes(pickle.dumps([answer(run, *each) for each in pickle.loads(Path(questions).read_bytes())]))
