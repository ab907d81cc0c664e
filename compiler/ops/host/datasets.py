"""Datasets and iterators, which the host holds. Operands go to it as they are, and it checks them."""

from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.host_functions import DTypes, Shapes, Symbol, element_types, for_host, host_object
from tflower.compiler.ops.common.table import Lowering, op
from tflower.compiler.ops.host.iterator_streams import for_one_iterator
from tflower.compiler.ops.random.philox import rewind_streams
from tflower.compiler.ops.state.tensor_lists import optional_from_value, optional_none
from tflower.runtime import dtypes

_INPUT = "input_dataset: variant"
_CAPTURED = "other_arguments: *Targuments"
_COMPONENTS = "components: *output_types"


def _dataset(names: str, inputs: str) -> Callable[[Lowering], Lowering]:
    """A dataset counts as fresh state, since a cache or a shuffle remembers its passes."""
    return op(names, f"{inputs} -> handle: variant", traits=Trait.READS)


def _handed_over(name: str, *inputs: Value | list[Value]) -> Value:
    return host_object(name, *(value for group in inputs for value in (group if isinstance(group, list) else [group])))


for _name, _inputs in {
    "TensorDataset": "components: *Toutput_types",
    "TensorSliceDataset": "components: *Toutput_types",
    "ZipDataset": "input_datasets: N * variant",
    "ConcatenateDataset": f"{_INPUT}, another_dataset: variant",
    "RepeatDataset": f"{_INPUT}, count: int64",
    "TakeDataset": f"{_INPUT}, count: int64",
    "SkipDataset": f"{_INPUT}, count: int64",
    "ShardDataset": f"{_INPUT}, num_shards: int64, index: int64",
    "PrefetchDataset": f"{_INPUT}, buffer_size: int64",
    "CacheDataset": f"{_INPUT}, filename: string",
    "WindowDataset": f"{_INPUT}, size: int64, shift: int64, stride: int64, drop_remainder: bool",
    "RandomDataset": "seed: int64, seed2: int64",
    "UnbatchDataset": _INPUT,
    "UniqueDataset": _INPUT,
    "IgnoreErrorsDataset": _INPUT,
}.items():
    _dataset(_name, _inputs)(partial(_handed_over, _name))


@_dataset("ModelDataset OptionsDataset FinalizeDataset", _INPUT)
@_dataset("OptimizeDataset", f"{_INPUT}, optimizations: string")
@_dataset("MaxIntraOpParallelismDataset", f"{_INPUT}, max_intra_op_parallelism: int64")
@_dataset("PrivateThreadPoolDataset", f"{_INPUT}, num_threads: int64")
def hinted(dataset: Value, *hints: Value) -> Value:
    """These tune TensorFlow's runtime, and leave the elements as they are."""
    return dataset


@op("DummySeedGenerator DummyMemoryCache", "-> handle: resource", traits=Trait.READS)
def dummy() -> Value:
    """Stands where TensorFlow's eager mode would pass a resource. Nothing looks at it."""
    return host_object("TensorDataset")


@_dataset("CacheDatasetV2", f"{_INPUT}, filename: string, cache: resource")
def cache(dataset: Value, filename: Value, unused: Value) -> Value:
    return host_object("CacheDataset", dataset, filename)


@_dataset("RangeDataset", "start: int64, stop: int64, step: int64")
def numbers(*bounds: Value, output_types: DTypes) -> Value:
    core.require(len(output_types) == 1 and output_types[0].kind in "iuf", "A range is of one integer or float dtype")
    return host_object("RangeDataset", *bounds, dtype=output_types[0])


@_dataset("DirectedInterleaveDataset", "selector_input_dataset: variant, data_input_datasets: N * variant")
def directed_interleave(selector: Value, datasets: list[Value], *, stop_on_empty_dataset: bool = False) -> Value:
    return host_object("DirectedInterleaveDataset", selector, *datasets, stops=stop_on_empty_dataset)


# Files


def _records(format: str, names: Value, compression: Value, buffer_size: Value) -> Value:
    return host_object("FileDataset", names, compression, format=format)


_FILES = "filenames: string, compression_type: string, buffer_size: int64"
_LAYOUT = "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64, buffer_size: int64"
_dataset("TextLineDataset", _FILES)(partial(_records, "TextLine"))
_dataset("TFRecordDataset", _FILES)(partial(_records, "TFRecord"))


@_dataset("TFRecordDatasetV2", f"{_FILES}, byte_offsets: int64")
def records_from_offsets(names: Value, compression: Value, buffer_size: Value, offsets: Value) -> Value:
    return host_object("FileDataset", names, compression, offsets, format="TFRecord")


@_dataset("FixedLengthRecordDataset", _LAYOUT)
@_dataset("FixedLengthRecordDatasetV2", f"{_LAYOUT}, compression_type: string")
def fixed_records(names: Value, *settings: Value) -> Value:
    compression = settings[4] if settings[4:] else core.constant(b"", dtypes.string)
    return host_object("FileDataset", names, compression, *settings[:3], format="FixedLengthRecord")


# Shuffling and batching

_SHUFFLE = f"{_INPUT}, buffer_size: int64, seed: int64, seed2: int64"
_BATCH = f"{_INPUT}, batch_size: int64"
_PADDING = "padded_shapes: N * int64, padding_values: *Toutput_types"


@_dataset("ShuffleDataset", _SHUFFLE)
@_dataset("ShuffleDatasetV3", f"{_SHUFFLE}, seed_generator: resource")
def shuffle(*operands: Value, reshuffle_each_iteration: bool = True) -> Value:
    return host_object("ShuffleDataset", *operands[:4], reshuffles=reshuffle_each_iteration)


@_dataset("ShuffleAndRepeatDataset", f"{_SHUFFLE}, count: int64")
def shuffle_and_repeat(*operands: Value, reshuffle_each_iteration: bool = True) -> Value:
    shuffled = shuffle(*operands, reshuffle_each_iteration=reshuffle_each_iteration)
    return host_object("RepeatDataset", shuffled, operands[4])


@_dataset("ParallelBatchDataset", f"{_BATCH}, num_parallel_calls: int64, drop_remainder: bool")
def parallel_batch(dataset: Value, size: Value, calls: Value, drops_rest: Value) -> Value:
    return batch(dataset, size, drops_rest)


@_dataset("BatchDataset", _BATCH)
@_dataset("BatchDatasetV2", f"{_BATCH}, drop_remainder: bool")
def batch(dataset: Value, size: Value, drops_rest: Value | None = None) -> Value:
    return host_object("BatchDataset", dataset, size, core.constant(False) if drops_rest is None else drops_rest)


@_dataset("PaddedBatchDataset", f"{_BATCH}, {_PADDING}")
@_dataset("PaddedBatchDatasetV2", f"{_BATCH}, {_PADDING}, drop_remainder: bool")
def padded_batch(
    dataset: Value, size: Value, shapes: list[Value], fills: list[Value], drops_rest: Value | None = None
) -> Value:
    core.require(len(shapes) == len(fills), "There are {} padded shapes for {} values", len(shapes), len(fills))
    drops_rest = core.constant(False) if drops_rest is None else drops_rest
    return host_object("PaddedBatchDataset", dataset, size, drops_rest, *shapes, *fills)


# Functions


def _running(name: str, operands: Sequence[Value], function: Symbol, captured: list[Value], **attrs: object) -> Value:
    text, passed = for_host(function, captured)
    return host_object(name, *operands, *passed, function=text, **attrs)


def _running_several(name: str, operands: Sequence[Value], *functions: tuple[Symbol, list[Value]]) -> Value:
    texts, groups = zip(*(for_host(*pair) for pair in functions))
    passed = [value for group in groups for value in group]
    return host_object(name, *operands, *passed, functions=texts, counts=tuple(map(len, groups)))


@_dataset("MapDataset", f"{_INPUT}, {_CAPTURED}")
@_dataset("ParallelMapDataset", f"{_INPUT}, {_CAPTURED}, num_parallel_calls: int32")
@_dataset("ParallelMapDatasetV2", f"{_INPUT}, {_CAPTURED}, num_parallel_calls: int64")
def mapped(
    dataset: Value, captured: list[Value], *calls: Value, f: Symbol, preserve_cardinality: bool = False
) -> Value:
    name = "ParallelMapDataset" if calls else "MapDataset"
    return _running(name, [dataset, *calls], f, captured, preserves_count=preserve_cardinality)


@_dataset(
    "MapAndBatchDataset", f"{_INPUT}, {_CAPTURED}, batch_size: int64, num_parallel_calls: int64, drop_remainder: bool"
)
def map_and_batch(
    dataset: Value, captured: list[Value], *settings: Value, f: Symbol, preserve_cardinality: bool = False
) -> Value:
    size, calls, drops_rest = settings
    return batch(mapped(dataset, captured, calls, f=f, preserve_cardinality=preserve_cardinality), size, drops_rest)


def _filtered(stops: bool, dataset: Value, captured: list[Value], *, predicate: Symbol) -> Value:
    return _running("FilterDataset", [dataset], predicate, captured, stops=stops)


_dataset("FilterDataset", f"{_INPUT}, {_CAPTURED}")(partial(_filtered, False))
_dataset("TakeWhileDataset", f"{_INPUT}, {_CAPTURED}")(partial(_filtered, True))


@_dataset("FlatMapDataset", f"{_INPUT}, {_CAPTURED}")
def flat_map(dataset: Value, captured: list[Value], *, f: Symbol) -> Value:
    return _running("FlatMapDataset", [dataset], f, captured)


_CYCLE = f"{_INPUT}, {_CAPTURED}, cycle_length: int64, block_length: int64"


@_dataset("InterleaveDataset", _CYCLE)
def interleave(dataset: Value, captured: list[Value], cycle: Value, block: Value, *, f: Symbol) -> Value:
    return _running("InterleaveDataset", [dataset, cycle, block], f, captured)


@_dataset("ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3", f"{_CYCLE}, num_parallel_calls: int64")
@_dataset(
    "ParallelInterleaveDatasetV4",
    f"{_CYCLE}, buffer_output_elements: int64, prefetch_input_elements: int64, num_parallel_calls: int64",
)
def parallel_interleave(dataset: Value, captured: list[Value], *settings: Value, f: Symbol) -> Value:
    """Each open dataset reads ahead on a thread of its own."""
    return _running("InterleaveDataset", [dataset, *settings[:2]], f, captured, reads_ahead=True)


@_dataset("ScanDataset", f"{_INPUT}, initial_state: *Tstate, {_CAPTURED}")
def scan(dataset: Value, state: list[Value], captured: list[Value], *, f: Symbol) -> Value:
    return _running("ScanDataset", [dataset, *state], f, captured, state_count=len(state))


@_dataset(
    "GeneratorDataset",
    ", ".join(f"{step}_func_other_args: *T{step}_func_args" for step in ("init", "next", "finalize")),
)
def generator(*captured: list[Value], init_func: Symbol, next_func: Symbol, finalize_func: Symbol) -> Value:
    return _running_several("GeneratorDataset", [], *zip((init_func, next_func, finalize_func), captured))


@_dataset(
    "GroupByWindowDataset",
    f"{_INPUT}, "
    + ", ".join(f"{f}_func_other_arguments: *T{f}_func_other_arguments" for f in ("key", "reduce", "window_size")),
)
def group_by_window(
    dataset: Value, *captured: list[Value], key_func: Symbol, reduce_func: Symbol, window_size_func: Symbol
) -> Value:
    return _running_several(
        "GroupByWindowDataset", [dataset], *zip((key_func, reduce_func, window_size_func), captured)
    )


@op("ReduceDataset", f"{_INPUT}, initial_state: *Tstate, {_CAPTURED} -> {_COMPONENTS}", traits=Trait.WRITES)
def reduce(
    dataset: Value, state: list[Value], captured: list[Value], *, f: Symbol, output_types: DTypes, output_shapes: Shapes
) -> list[Value]:
    (text, passed), types = for_host(f, captured), element_types(output_types, output_shapes)
    operands = [dataset, *state, *passed]
    return core.host_call("ReduceDataset", operands, types, stateful=True, function=text, state_count=len(state))


# Iterators. One is named by `shared_name`, or else by its node.


@op("Iterator IteratorV2", "-> handle: resource", traits=Trait.READS)
def iterator(*, shared_name: str) -> Value:
    return host_object("Iterator", name=shared_name or current().node)


@op("AnonymousIterator AnonymousIteratorV3", "-> handle: resource", traits=Trait.READS)
def anonymous_iterator() -> Value:
    return host_object("Iterator", name="")


def _start(starts_over: bool, dataset: Value, iterator: Value) -> None:
    dataset, seeded = for_one_iterator(dataset)
    core.host_call("MakeIterator", [dataset, iterator], [], stateful=True, starts_over=starts_over)
    if starts_over:
        rewind_streams(seeded)


for _name in ("MakeIterator", "_StartIterator"):
    op(_name, "dataset: variant, iterator: resource ->", traits=Trait.WRITES)(partial(_start, _name == "MakeIterator"))


@op("_IteratorIsStarted", "iterator: resource -> is_started: bool", traits=Trait.READS)
def is_started(iterator: Value) -> Value:
    """With `_StartIterator`, which leaves a started one alone, this is what a OneShotIterator expands to."""
    return core.host_call("IteratorIsStarted", [iterator], [Type(dtypes.bool_, ())], stateful=True)[0]


def _element(name: str, source: Value, *, output_types: DTypes, output_shapes: Shapes) -> list[Value]:
    return core.host_call(name, [source], element_types(output_types, output_shapes), stateful=True)


for _names, _inputs in (
    ("IteratorGetNext IteratorGetNextSync", "iterator: resource"),
    ("DatasetToSingleElement", "dataset: variant"),
):
    op(_names, f"{_inputs} -> {_COMPONENTS}", traits=Trait.WRITES)(partial(_element, _names.split()[0]))


@op("IteratorGetNextAsOptional", "iterator: resource -> optional: variant", traits=Trait.WRITES)
def next_as_optional(iterator: Value, *, output_types: DTypes, output_shapes: Shapes) -> Value:
    types = [Type(dtypes.bool_, ()), Type(dtypes.resource, ())]
    has_value, single = core.host_call("IteratorTakeOne", [iterator], types, stateful=True)
    read = partial(_element, "DatasetToSingleElement", single, output_types=output_types, output_shapes=output_shapes)
    return core.cond(has_value, lambda: [optional_from_value(read())], lambda: [optional_none()])[0]


@op("IteratorToStringHandle", "resource_handle: resource -> string_handle: string", traits=Trait.READS)
def to_string_handle(iterator: Value) -> Value:
    return core.host_call("IteratorToStringHandle", [iterator], [Type(dtypes.string, ())], stateful=True)[0]


@op(
    "IteratorFromStringHandle IteratorFromStringHandleV2",
    "string_handle: string -> resource_handle: resource",
    traits=Trait.READS,
)
def from_string_handle(string: Value) -> Value:
    return host_object("IteratorFromStringHandle", string)
