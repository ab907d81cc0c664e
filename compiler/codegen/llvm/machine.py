"""LLVM text to object code, and object code into this process."""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as binding
from llvmlite.binding import ffi

from tflower.compiler.codegen.llvm.partitions import Partition, Partitioner
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.llvm.units import Effort, Unit
from tflower.runtime.errors import InternalError
from tflower.runtime.os.system import require_executable_memory
from tflower.runtime.os.workers import Workers

_BACKLOG = 4
"""Modules that may wait for each thread."""
_LOCK = threading.RLock()
_IDLE: dict[tuple[Target, bool], list[Any]] = defaultdict(list)


@contextmanager
def _machine(target: Target, effort: Effort = Effort.FULL) -> Iterator[Any]:
    """One of LLVM's target machines, which serves one thread at a time."""
    is_cold = effort is Effort.COLD
    with _LOCK:
        idle = _IDLE[target, is_cold]
        machine = idle.pop() if idle else _new_machine(target, 0 if is_cold else 2)
    try:
        yield machine
    finally:
        idle.append(machine)


def _new_machine(target: Target, level: int) -> Any:
    if target.architecture == Target.host().architecture:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    llvm_target = binding.Target.from_triple(target.triple)
    is_absolute = _lacks_jit_link(target)
    relocations, model = (
        "static" if is_absolute or target.system == "web" else "pic",
        "large" if is_absolute else "small",
    )
    return llvm_target.create_target_machine(target.cpu, target.features, level, relocations, model)


def _lacks_jit_link(target: Target) -> bool:
    """On Windows llvmlite has only LLVM's older JIT linker, which may put an object's sections any distance apart."""
    return target.system == "windows" and target == Target.host()


@cache
def _passes(effort: Effort) -> Any:
    """The emitters vectorise, unroll and lift invariants themselves, so few are left. llvmlite never frees these."""
    passes = binding.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    if effort is Effort.FULL:
        passes.add_instruction_combine_pass()  # It takes quadratic time on a long function's large records.
    passes.add_simplify_cfg_pass()
    return passes


@contextmanager
def _optimised(text: str, target: Target, effort: Effort) -> Iterator[Any]:
    """A module in a context of its own, ready for instruction selection."""
    with binding.create_context() as context:
        try:
            module = binding.parse_assembly(text, context)
            module.verify()
        except RuntimeError as error:
            raise InternalError(f"LLVM rejects the generated code: {error}") from None
        with module:
            with _LOCK, _machine(target, effort) as machine:
                module.triple, module.data_layout = target.triple, str(machine.target_data)
                builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
                _passes(effort).run(module, builder)
            yield module


def translate(text: str, target: Target, form: str = "object") -> Any:
    """The "object" code as bytes, or the "asm" as text."""
    with _optimised(text, target, Effort.FULL) as module, _machine(target) as machine:
        return _emit_object(machine, module) if form == "object" else machine.emit_assembly(module)


def translate_on(pool: Workers, part: Partition, target: Target) -> Future[bytes]:
    """The many short calls are made here, since another thread would wait for the GIL after each."""
    held = ExitStack()
    module = held.enter_context(_optimised(part.text, target, part.effort))

    def finish() -> bytes:
        with held, _machine(target, part.effort) as machine:
            return _emit_object(machine, module)

    return pool.submit(finish)


def _emit_object(machine: Any, module: Any) -> bytes:
    """`machine.emit_object`, outside the one lock that llvmlite holds around all calls.

    LLVM lets threads compile at once if each has its own context and machine, and this is nine tenths of its time.
    """
    with ffi.OutputString() as complaint:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, complaint)
        if not buffer:
            raise InternalError(f"LLVM cannot compile the generated code: {complaint}")
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


@contextmanager
def object_files(unit: Unit, threads: int) -> Iterator[list[bytes]]:
    """Compile for the JIT, while the block writes the unit. The list has a file for each partition once it ends."""
    files: list[bytes] = []
    started: list[Future[bytes]] = []
    with Workers(threads if threads > 1 else 0) as pool:

        def start(part: Partition) -> None:
            started.append(translate_on(pool, part, unit.target))
            if len(started) > (backlog := _BACKLOG * threads):
                started[-1 - backlog].result()

        partitioner = Partitioner(unit, start)
        yield files
        rest = partitioner.finish()
        executor = pool if started or len(rest) > 1 else Workers(0)  # A small program starts no thread.
        started += [translate_on(executor, part, unit.target) for part in rest]
        files += [future.result() for future in started]


class LoadedObject:
    """Object code in this process, for as long as this lives. A shared JIT would keep a record of it for ever."""

    def __init__(self, files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]) -> None:
        require_executable_memory()
        library = binding.JITLibraryBuilder().add_current_process()
        for code in files:
            library.add_object_img(code)
        for name in exports:
            library.export_symbol(name)
        for name, address in imports.items():
            library.import_symbol(name, address)
        with _LOCK, _machine(Target.host()) as machine:
            jit = binding.create_lljit_compiler(machine, use_jit_link=not _lacks_jit_link(Target.host()))
            self._tracker = library.link(jit, "tflower")  # It shares the ownership of the JIT.
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}
