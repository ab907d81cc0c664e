"""Reading, writing and finding files, which the host does."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.common.host_functions import STRINGS, on_each
from tflower.compiler.ops.common.table import op


@op("ReadFile", "filename: string -> contents: string", ranks=(0,), traits=Trait.READS)
def read_file(path: Value) -> Value:
    return on_each("ReadFile", path, stateful=True)


@op("WriteFile", "filename: string, contents: string ->", ranks=(0, 0), traits=Trait.WRITES)
def write_file(path: Value, contents: Value) -> None:
    core.host_call("WriteFile", [path, contents], [], stateful=True)


@op("MatchingFiles", "pattern: string -> filenames: string", traits=Trait.READS)
def matching_files(patterns: Value) -> Value:
    return core.host_call("MatchingFiles", [patterns], [STRINGS], stateful=True)[0]
