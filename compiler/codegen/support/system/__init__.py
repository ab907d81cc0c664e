"""What emitted code asks of the operating system and of the processor. No other emitter names a system call."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.support.system.interface import System
from tflower.compiler.codegen.support.system.posix import Linux, MacOS, Musl
from tflower.compiler.codegen.support.system.web import Web
from tflower.compiler.codegen.support.system.windows import Windows

_SYSTEMS = {"linux": Linux(), "musl": Musl(), "macos": MacOS(), "windows": Windows(), "web": Web()}


def system() -> System:
    """The system that the function being written will run on."""
    return _SYSTEMS[llvm.current().unit.target.system]
