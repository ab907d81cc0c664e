"""OneShotIterator as a plain iterator, which the first run that needs it starts.

Its dataset is so made by the graph's own code, and large constants never have to travel to the host as IR text.
"""

from weakref import WeakValueDictionary

from tflower.compiler.frontend.graph.building import build
from tflower.compiler.frontend.graph.functional import call, make_if
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Operation
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError

_EXPANDED: WeakValueDictionary[Operation, FunctionGraph] = WeakValueDictionary()


def expand_one_shot(op: Operation) -> FunctionGraph:
    if function := _EXPANDED.get(op):
        return function
    factory = op.function("dataset_factory")
    if factory.inputs or [tensor.dtype for tensor in factory.outputs] != [dtypes.variant]:
        raise InvalidArgumentError(f"The function '{factory.name}' must take nothing and return one dataset")
    function = FunctionGraph(f"Open{factory.name}")
    idle, starting = (FunctionGraph(name, function, is_branch=True) for name in ("idle", "starting"))
    with function.as_default():
        iterator = build("IteratorV2", shared_name=op.attribute("shared_name") or op.qualified_name)
        with starting.as_default():
            build("_StartIterator", *call(factory, []), iterator, name="start")
        make_if(build("_IteratorIsStarted", iterator, name="is_started"), idle, starting)
    function.outputs = [iterator]
    return _EXPANDED.setdefault(op, function)
