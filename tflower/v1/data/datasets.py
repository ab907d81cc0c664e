"""`tf.data.Dataset`. Each method adds one op, which the host runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tflower.compiler.frontend.graph import (
    Graph,
    Tensor,
    TensorLike,
    TensorShape,
    build,
    constant_value,
    convert_to_tensor,
    raw,
)
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.compiler.frontend.graph.inference import partial_value
from tflower.compiler.frontend.graph.shapes import Dimension
from tflower.runtime import dtypes
from tflower.v1.data import iterators, structure
from tflower.v1.data.functions import Traced, spread, trace
from tflower.v1.data.generators import Passes
from tflower.v1.data.options import Options
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import Assert, with_dependencies
from tflower.v1.framework.specs import SparseTensorSpec, TensorSpec
from tflower.v1.framework.wrapping import either, with_hints
from tflower.v1.ops import random

AUTOTUNE = -1
_OPTIONS = ("dataset options",)  # A key that is no string keeps the collection out of exported graphs.
Function = Callable[..., Any]

named = with_hints(name=None)  # A name serves only TensorFlow's profiler.


class DatasetSpec(TensorSpec):
    """Of a dataset that a function takes or returns."""

    def __init__(self, element_spec: Any) -> None:
        super().__init__((), dtypes.variant)
        self.element_spec, self.value_type = element_spec, Dataset

    def with_shape(self, shape: Any) -> DatasetSpec:
        if TensorShape(shape).rank:
            raise TypeError("Datasets cannot be batched. Use flat_map to get at their elements")
        return self

    def pack(self, value: Any, is_sliced: bool = False) -> Tensor:
        return super().pack(value.variant)

    def unpack(self, tensor: Tensor) -> Dataset:
        return Dataset(tensor, self.element_spec)


def made(op_type: str, specs: Any, *inputs: Any, **attrs: Any) -> Dataset:
    """Add a dataset op. Those that take their components' dtypes from an input have no `output_types`."""
    described = structure.attributes(specs)
    if op_type in ("TensorDataset", "TensorSliceDataset", "PaddedBatchDatasetV2"):
        del described["output_types"]
    return Dataset(build(op_type, *inputs, **described, **attrs), specs)


def count(value: Any) -> Tensor:
    """TensorFlow wants int64 tensors here, and tflower takes any integers."""
    tensor = convert_to_tensor(value, preferred_dtype=dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"Expected an integer, but got {value!r}")
    return tensor if tensor.dtype.base_dtype is dtypes.int64 else raw.Cast(tensor, DstT=dtypes.int64)


def _fixed_size(batch_size: Tensor, drop_remainder: Any) -> int | None:
    size, drops = constant_value(batch_size), constant_value(convert_to_tensor(drop_remainder))
    return int(size) if drops and size is not None and size > 0 else None


class Dataset(structure.Described):
    """A sequence of elements, each a tensor or nested tuples and dicts of them."""

    def __init__(self, variant: Tensor, element_spec: Any) -> None:
        self.variant, self.element_spec = variant, element_spec

    @property
    def type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self.element_spec}>"

    make_one_shot_iterator = iterators.make_one_shot_iterator
    make_initializable_iterator = iterators.make_initializable_iterator

    # Sources

    @staticmethod
    @named
    def from_tensors(tensors: Any) -> Dataset:
        specs = structure.specs_of(element := structure.normalized(tensors))
        return made("TensorDataset", specs, structure.pack(specs, element))

    @staticmethod
    @named
    def from_tensor_slices(tensors: Any) -> Dataset:
        specs = structure.specs_of(element := structure.normalized(tensors))
        return made("TensorSliceDataset", _sliced(specs), structure.pack(specs, element, is_sliced=True))

    @staticmethod
    @named
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
    ) -> Dataset:
        """`generator` is called for each pass, with the values of the tensors `args`."""
        if not callable(generator):
            raise TypeError("`generator` must be callable.")
        if (output_types is None) == (output_signature is None):
            raise TypeError("Give either `output_types` or `output_signature`.")
        specs = structure.stated_specs(output_types, output_shapes) if output_signature is None else output_signature
        if any(type(spec) is not TensorSpec for spec in nest.flatten(specs)):
            raise TypeError(f"A generator can yield only dense tensors, not {specs}")
        steps = Passes(generator, specs).traced([convert_to_tensor(argument) for argument in args or ()])
        attrs = {f"{name}_func": step.function for name, step in zip(("init", "next", "finalize"), steps)}
        return made("GeneratorDataset", specs, *(step.captured for step in steps), **attrs)

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64) -> Dataset:
        if not 1 <= len(args) <= 3:
            raise ValueError(f"A range takes from one to three arguments, but got {len(args)}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return made("RangeDataset", TensorSpec((), output_type), *map(count, bounds))

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Takes one structure of datasets, or several datasets."""
        datasets = either(datasets=datasets, args=args[0] if len(args) == 1 else args or None)
        parts = nest.flatten(datasets)
        if isinstance(datasets, list) or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError(f"The argument to `Dataset.zip()` must be tuples or dicts of datasets, not {datasets!r}")
        specs = nest.map_structure(lambda part: part.element_spec, datasets)
        return made("ZipDataset", specs, [part.variant for part in parts])

    @staticmethod
    @named
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: int | None = None) -> Dataset:
        """Shuffled unless told otherwise."""
        names = raw.MatchingFiles(file_pattern)
        size = raw.Size(names, out_type=dtypes.int64)
        found = with_dependencies([Assert(size > 0, ["No files matched pattern:", file_pattern])], names)
        dataset = Dataset.from_tensor_slices(found)
        return dataset if shuffle is False else dataset.shuffle(raw.Maximum(size, 1), seed)

    # Order and number

    def _in_graph(self) -> AbstractContextManager[Graph]:
        return graph_of([self.variant]).as_default()

    def _with_counts(self, op_type: str, *counts: Any, **attrs: Any) -> Dataset:
        with self._in_graph():
            return made(op_type, self.element_spec, self.variant, *map(count, counts), **attrs)

    @named
    def repeat(self, count: Any = None) -> Dataset:
        return self._with_counts("RepeatDataset", -1 if count is None else count)

    @named
    def take(self, count: Any) -> Dataset:
        return self._with_counts("TakeDataset", count)

    @named
    def skip(self, count: Any) -> Dataset:
        return self._with_counts("SkipDataset", count)

    @named
    def shard(self, num_shards: Any, index: Any) -> Dataset:
        return self._with_counts("ShardDataset", num_shards, index)

    @named
    def prefetch(self, buffer_size: Any) -> Dataset:
        return self._with_counts("PrefetchDataset", AUTOTUNE if buffer_size is None else buffer_size)

    @named
    def shuffle(self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None) -> Dataset:
        with self._in_graph():
            seeds = (random.get_seed(1)[0], seed) if isinstance(seed, TensorLike) else random.get_seed(seed)
        first, second = (0 if part is None else part for part in seeds)
        reshuffles = reshuffle_each_iteration is not False
        return self._with_counts("ShuffleDataset", buffer_size, first, second, reshuffle_each_iteration=reshuffles)

    @named
    def cache(self, filename: Any = "") -> Dataset:
        return made("CacheDataset", self.element_spec, self.variant, filename)

    @named
    def concatenate(self, dataset: Dataset) -> Dataset:
        specs = structure.common_specs(self.element_spec, dataset.element_spec, "Datasets to concatenate")
        return made("ConcatenateDataset", specs, self.variant, dataset.variant)

    @named
    def enumerate(self, start: Any = 0) -> Dataset:
        with self._in_graph():
            return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    # Batches

    @named
    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        with self._in_graph():
            fixed = _fixed_size(size := count(batch_size), drop_remainder)
            specs = nest.map_structure(lambda spec: spec.batched(fixed), self.element_spec)
            return made("BatchDatasetV2", specs, self.variant, size, drop_remainder)

    @named
    def padded_batch(
        self, batch_size: Any, padded_shapes: Any = None, padding_values: Any = None, drop_remainder: Any = False
    ) -> Dataset:
        """A size of None or -1 is that of the largest element in each batch."""
        flat = nest.flatten(self.element_spec)
        if any(type(spec) is not TensorSpec for spec in flat):
            raise TypeError(f"Only dense tensors can be padded, but the elements are {self.element_spec}")
        stated = nest.flatten_up_to(self.element_spec, self.output_shapes if padded_shapes is None else padded_shapes)
        is_each = isinstance(padding_values, tuple | Mapping)
        values = nest.flatten_up_to(self.element_spec, padding_values) if is_each else [padding_values] * len(flat)
        with self._in_graph():
            fixed = _fixed_size(size := count(batch_size), drop_remainder)
            shapes, fills = list(map(_padded_shape, stated, flat)), list(map(_padding_value, values, flat))
            padded = [spec.with_shape(partial_value(shape)).batched(fixed) for spec, shape in zip(flat, shapes)]
            specs = nest.pack_sequence_as(self.element_spec, padded)
            return made("PaddedBatchDatasetV2", specs, self.variant, size, shapes, fills, drop_remainder)

    @named
    def window(self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False) -> Dataset:
        """Each element has a dataset for each component: `size` values, `stride` apart. The next starts `shift` on."""
        specs = nest.map_structure(DatasetSpec, self.element_spec)
        with self._in_graph():
            counts = map(count, (size, size if shift is None else shift, stride))
            return made("WindowDataset", specs, self.variant, *counts, drop_remainder)

    @named
    def unbatch(self) -> Dataset:
        source, specs = self, self.element_spec
        if any(isinstance(spec, SparseTensorSpec) for spec in nest.flatten(specs)):
            source = self.map(lambda *element: structure.pack(specs, element, is_sliced=True))
        return made("UnbatchDataset", _sliced(specs), source.variant)

    # Functions

    def _traced(self, purpose: str, func: Function, parameters: Sequence[Any] | None = None) -> Traced:
        with self._in_graph():
            return trace(purpose, func, spread(self.element_spec) if parameters is None else parameters)

    @with_hints(synchronous=None, use_unbounded_threadpool=False, name=None)
    def map(self, map_func: Function, num_parallel_calls: Any = None, deterministic: bool | None = None) -> Dataset:
        """The order is always kept."""
        function, captured, specs = self._traced("map", map_func)
        if num_parallel_calls is None:
            return made("MapDataset", specs, self.variant, captured, f=function)
        with self._in_graph():
            return made("ParallelMapDatasetV2", specs, self.variant, captured, count(num_parallel_calls), f=function)

    @with_hints(deterministic=None, use_unbounded_threadpool=False)
    def map_with_legacy_function(self, map_func: Function, num_parallel_calls: Any = None) -> Dataset:
        return self.map(map_func, num_parallel_calls)

    def _tested(self, op_type: str, purpose: str, predicate: Function) -> Dataset:
        function, captured, specs = self._traced(purpose, predicate)
        if not isinstance(specs, TensorSpec) or not TensorSpec((), dtypes.bool_).is_compatible_with(specs):
            raise ValueError(f"`predicate` must return a scalar boolean tensor, but returns {specs}")
        return made(op_type, self.element_spec, self.variant, captured, predicate=function)

    @named
    def filter(self, predicate: Function) -> Dataset:
        return self._tested("FilterDataset", "filter", predicate)

    @named
    def take_while(self, predicate: Function) -> Dataset:
        return self._tested("TakeWhileDataset", "take_while", predicate)

    def _expanding(self, purpose: str, func: Function, parameters: Sequence[Any] | None = None) -> Traced:
        function, captured, specs = self._traced(purpose, func, parameters)
        if not isinstance(specs, DatasetSpec):
            raise TypeError(f"The function given to `{purpose}` must return a `Dataset` object, but returns {specs}")
        return Traced(function, captured, specs.element_spec)

    @named
    def flat_map(self, map_func: Function) -> Dataset:
        function, captured, specs = self._expanding("flat_map", map_func)
        return made("FlatMapDataset", specs, self.variant, captured, f=function)

    @named
    def interleave(
        self,
        map_func: Function,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """Takes `block_length` elements in turn from each of `cycle_length` datasets."""
        function, captured, specs = self._expanding("interleave", map_func)
        counts = [AUTOTUNE if cycle_length is None else cycle_length, 1 if block_length is None else block_length]
        counts += [] if num_parallel_calls is None else [num_parallel_calls]
        op_type = "InterleaveDataset" if num_parallel_calls is None else "ParallelInterleaveDatasetV2"
        with self._in_graph():
            return made(op_type, specs, self.variant, captured, *map(count, counts), f=function)

    def _folding(self, purpose: str, initial: Any, func: Function, emits: bool) -> tuple[list[Tensor], Any, Traced]:
        """Traces until the state's shapes allow for what the function makes of it."""
        with self._in_graph():
            specs = structure.specs_of(state := structure.normalized(initial))
            while True:
                traced = trace(purpose, func, [specs, self.element_spec])
                if emits and not (type(traced.specs) is tuple and len(traced.specs) == 2):
                    raise TypeError("The function given to `scan` must return a pair: the new state, and an element")
                common = structure.common_specs(
                    specs, traced.specs[0] if emits else traced.specs, "The old and new state"
                )
                if common == specs:
                    return structure.pack(specs, state), specs, traced
                specs = common

    @named
    def scan(self, initial_state: Any, scan_func: Function) -> Dataset:
        state, _, (function, captured, specs) = self._folding("scan", initial_state, scan_func, emits=True)
        return made("ScanDataset", specs[1], self.variant, state, captured, f=function)

    @named
    def reduce(self, initial_state: Any, reduce_func: Function) -> Any:
        state, specs, (function, captured, _) = self._folding("reduce", initial_state, reduce_func, emits=False)
        return structure.read("ReduceDataset", specs, self.variant, state, captured, f=function)

    @named
    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: Any = None,
        window_size_func: Function | None = None,
    ) -> Dataset:
        """`reduce_func(key, dataset)` is given each full window of elements that have one key, and then the rest."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Give either `window_size` or `window_size_func`.")
        key_spec, size_of = TensorSpec((), dtypes.int64), window_size_func or (lambda key: window_size)
        steps = {
            "key_func": self._traced("key", lambda *element: count(key_func(*element))),
            "reduce_func": self._expanding("group_by_window", reduce_func, [key_spec, self.type_spec]),
            "window_size_func": self._traced("window_size", lambda key: count(size_of(key)), [key_spec]),
        }
        inputs, attrs = [step.captured for step in steps.values()], {name: s.function for name, s in steps.items()}
        return made("GroupByWindowDataset", steps["reduce_func"].specs, self.variant, *inputs, **attrs)

    @with_hints(log_warning=False, name=None)
    def ignore_errors(self) -> Dataset:
        return self._with_counts("IgnoreErrorsDataset")

    @named
    def unique(self) -> Dataset:
        spec = self.element_spec
        if type(spec) is not TensorSpec or spec.dtype not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError(f"`unique` needs elements that are one int32, int64 or string tensor, not {spec}")
        return self._with_counts("UniqueDataset")

    @named
    def with_options(self, options: Options) -> Dataset:
        with self._in_graph():
            marked = raw.Identity(self.variant, name="with_options")
        marked.graph.add_to_collection(_OPTIONS, (marked, Options().merge(options)))
        return Dataset(marked, self.element_spec)

    def options(self) -> Options:
        """Those given to this dataset and to the ones that it is made of."""
        sources, pending = set(), [self.variant]
        while pending:
            sources.add(source := pending.pop())
            pending += [x for x in source.op.inputs if x.dtype is dtypes.variant and x not in sources]
        given = (options for marked, options in self.variant.graph.get_collection(_OPTIONS) if marked in sources)
        return functools.reduce(Options.merge, given, Options())

    @named
    def get_single_element(self) -> Any:
        return structure.read("DatasetToSingleElement", self.element_spec, self.variant)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset):
            raise TypeError(f"`transformation_func` must return a `Dataset`, but returns {dataset!r}")
        return dataset


def _sliced(specs: Any) -> Any:
    sliced, size = nest.map_structure(lambda spec: spec.sliced(), specs), TensorShape([None])
    for spec in nest.flatten(specs):
        size = size.merge_with([spec.shape[0]])
    return sliced


def _padded_shape(stated: Any, spec: TensorSpec) -> Tensor:
    if not isinstance(stated, TensorLike):
        sizes = [stated] if isinstance(stated, int) else stated.sizes if isinstance(stated, TensorShape) else stated
        if sizes is None:
            raise ValueError(f"A padded shape must have a known rank. Give `padded_shapes` for {spec}")
        sizes = (size.value if isinstance(size, Dimension) else size for size in sizes)
        stated = [-1 if size is None else size for size in sizes]
    shape = count(stated)
    known = TensorShape(partial_value(shape))
    is_same_rank = known.rank is None or spec.shape.rank in (None, known.rank)
    pairs = zip(known.sizes or (), spec.shape.sizes or ())
    if not is_same_rank or any(size is not None and own is not None and size < own for size, own in pairs):
        raise ValueError(f"The padded shape {known} is not compatible with the component's shape {spec.shape}")
    return shape


def _padding_value(value: Any, spec: TensorSpec) -> Tensor:
    blank = b"" if spec.dtype is dtypes.string else spec.dtype.numpy.type(0)
    fill = convert_to_tensor(blank if value is None else value, preferred_dtype=spec.dtype)
    if fill.dtype.base_dtype is not spec.dtype:
        raise TypeError(f"The padding value {value!r} does not match the component's dtype, {spec.dtype.name}")
    fill.shape.assert_has_rank(0)
    return fill
