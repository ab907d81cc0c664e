"""LLVM text to object code, and object code into this process."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as binding

from tflower.compiler.codegen.llvm.target import Target
from tflower.runtime.errors import InternalError

_LOCK = threading.RLock()


@cache
def _machine(target: Target) -> Any:
    if target.triple == binding.get_process_triple():
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    llvm_target = binding.Target.from_triple(target.triple)
    return llvm_target.create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small")


@cache
def _passes() -> Any:
    """The emitters vectorise, unroll and lift invariants themselves, so few are left. llvmlite never frees these."""
    passes = binding.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def translate(text: str, target: Target, stage: str = "object") -> Any:
    """The "object" code as bytes, or the "asm" as text."""
    with _LOCK, binding.create_context() as context:
        machine = _machine(target)
        try:
            module = binding.parse_assembly(text, context)
            module.verify()
        except RuntimeError as error:
            raise InternalError(f"LLVM rejects the generated code: {error}") from None
        with module:
            module.triple, module.data_layout = target.triple, str(machine.target_data)
            _passes().run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2)))
            return machine.emit_object(module) if stage == "object" else machine.emit_assembly(module)


class LoadedObject:
    """Object code in this process, for as long as this lives. A shared JIT would keep a record of it for ever."""

    def __init__(self, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> None:
        library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            library.export_symbol(name)
        for name, address in imports.items():
            library.import_symbol(name, address)
        with _LOCK:
            jit = binding.create_lljit_compiler(_machine(Target.host()), use_jit_link=True)
            self._tracker = library.link(jit, "tflower")  # It shares the ownership of the JIT.
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in exports}
