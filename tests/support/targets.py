"""The targets whose code this machine can run."""

from tflower.compiler.codegen.llvm.target import Target


def runnable_targets():
    """The host, and on x86-64 each narrower vector width."""
    host = Target.host()
    narrower = [Target(host.triple, "x86-64", "+sse2")] if host.is_x86 and host.vector_bytes > 16 else []
    if host.is_x86 and host.vector_bytes > 32:
        narrower.append(Target(host.triple, "x86-64-v3", "+avx2,+fma"))
    return [host, *narrower]
