"""Datasets, iterators, queues and readers."""

import gzip
import zlib
from pathlib import Path

from notation import array, case, f32, fails, function, i32, i64, means, op, shape, string, values

from tflower.runtime import dtypes
from tflower.runtime.formats.records import frame

FOLDER = Path(__file__).parents[3] / "build" / "oracle" / "pipelines"
SCALARS = {"output_types": (i64,), "output_shapes": (shape(),)}
VECTORS = {"output_types": (i64,), "output_shapes": (shape(None),)}
STRINGS = {"output_types": (string,), "output_shapes": (shape(),)}
UNSHARED = {"shared_name": "", "container": ""}


def n(value):
    return array(value, i64)


def _range(*bounds):
    return op("RangeDataset", *map(n, (0, *bounds, 1) if len(bounds) == 1 else bounds), **SCALARS)


def _steps(dataset, count, kind=SCALARS, iterator="IteratorV2"):
    handle = op(iterator, **kind, **({} if "Anonymous" in iterator else UNSHARED))
    return [op("MakeIterator", dataset, handle), *(op("IteratorGetNext", handle, **kind) for _ in range(count))]


def _exactly(dataset, count, kind=SCALARS):
    """The elements, and the end after them."""
    if count:
        yield case(*_steps(dataset, count, kind))
    yield fails(*_steps(dataset, count + 1, kind))


def _all(dataset, dtype=i64):
    """Of scalars: all of them in one vector."""
    kind = {"output_types": (dtype,), "output_shapes": (shape(None),)}
    return op("DatasetToSingleElement", op("BatchDataset", dataset, n(1000), **kind), **kind)


def _file(name, contents):
    FOLDER.mkdir(parents=True, exist_ok=True)
    path = FOLDER / f"{name}-{zlib.crc32(contents):x}"
    if not path.exists():
        path.write_bytes(contents)
    return str(path)


RECORDS = b"".join(map(frame, [b"one", b"", b"three\n"]))
LINES = b"head\r\n\nfirst\nlast"


def sources():
    kind = {"output_types": (f32, string), "output_shapes": (shape(2), shape())}
    shapes = kind["output_shapes"]
    yield from _exactly(op("TensorDataset", values(2), "a", output_shapes=shapes), 1, kind)
    yield from _exactly(op("TensorSliceDataset", values((2, 2)), ["a", "b"], output_shapes=shapes), 2, kind)
    yield fails(*_steps(op("TensorSliceDataset", values((3, 2)), ["a", "b"], output_shapes=shapes), 1, kind))
    yield _all(_range(9, -4, -3))
    yield _all(op("RangeDataset", n(1), n(4), n(1), output_types=(f32,), output_shapes=(shape(),)), f32)
    yield fails(_all(_range(0, 3, 0)))
    start, same = function(lambda k: op("Identity", k), i64), function(lambda k: op("Identity", k), i64)
    steps = {"init_func": start, "next_func": function(lambda k: op("Square", k), i64), "finalize_func": same}
    captures = {"Tinit_func_args": (i64,), "Tnext_func_args": (), "Tfinalize_func_args": ()}
    yield case(*_steps(op("GeneratorDataset", n(7), **steps, **captures, **SCALARS), 2))


def iterators():
    for kind in ("Iterator", "AnonymousIterator", "AnonymousIteratorV3"):
        yield case(*_steps(_range(3), 2, iterator=kind))
    once = op("OneShotIterator", dataset_factory=function(lambda: _range(5, 8, 1)), **SCALARS)
    yield case(op("IteratorGetNext", once, **SCALARS), op("IteratorGetNextSync", once, **SCALARS))
    handle = op("IteratorV2", **SCALARS, **UNSHARED)
    yield fails(op("IteratorGetNext", handle, **SCALARS))
    for version in ("", "V2"):
        start = op("MakeIterator", _range(4, 6, 1), handle)
        found = op(f"IteratorFromStringHandle{version}", op("IteratorToStringHandle", handle))
        yield case(start, op("IteratorGetNext", found, **SCALARS))
    for count in (0, 2):
        yield fails(op("DatasetToSingleElement", _range(count), **SCALARS))


def selections():
    for name, counts in {"RepeatDataset": [2], "TakeDataset": [3, -1, 9], "SkipDataset": [2, 0]}.items():
        for count in counts:
            yield _all(op(name, _range(5), n(count), **SCALARS))
    yield from _exactly(op("SkipDataset", _range(5), n(-1), **SCALARS), 0)
    yield from _exactly(op("RepeatDataset", _range(0), n(-1), **SCALARS), 0)
    yield _all(op("ShardDataset", _range(10), n(3), n(1), **SCALARS))
    yield fails(_all(op("ShardDataset", _range(10), n(3), n(3), **SCALARS)))
    yield _all(op("ConcatenateDataset", _range(2), _range(5, 8, 1), **SCALARS))
    pairs = {"output_types": (i64, i64), "output_shapes": (shape(), shape())}
    yield from _exactly(op("ZipDataset", _range(2), _range(5, 8, 1), **pairs), 2, pairs)


def hints():
    yield _all(op("ModelDataset", _range(3), **SCALARS))
    yield means(_all(op("FinalizeDataset", _range(3), **SCALARS)), _all(_range(3)))
    for name in ("PrefetchDataset", "MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset"):
        yield _all(op(name, _range(3), n(2), **SCALARS))
    yield _all(op("OptionsDataset", _range(3), serialized_options="", **SCALARS))
    yield _all(op("OptimizeDataset", _range(3), array([], string), **SCALARS))
    yield _all(op("RepeatDataset", op("CacheDataset", _range(3), "", **SCALARS), n(2), **SCALARS))
    yield _all(op("CacheDatasetV2", _range(3), "", op("DummyMemoryCache"), **SCALARS))


def shuffles():
    for size, reshuffles in ((1, True), (4, True), (4, False), (300, True)):
        settings = n(size), n(11), n(-5)
        shuffled = op("ShuffleDataset", _range(280), *settings, reshuffle_each_iteration=reshuffles, **SCALARS)
        yield _all(op("RepeatDataset", shuffled, n(2), **SCALARS))
    yield _all(op("ShuffleDatasetV3", _range(9), *settings, op("DummySeedGenerator"), **SCALARS))
    yield _all(op("ShuffleAndRepeatDataset", _range(9), *settings, n(3), **SCALARS))
    yield fails(_all(op("ShuffleDataset", _range(3), n(0), n(1), n(2), **SCALARS)))


def batches():
    for drops in (False, True):
        yield from _exactly(op("BatchDatasetV2", _range(5), n(2), drops, **VECTORS), 3 - drops, VECTORS)
    yield fails(*_steps(op("BatchDatasetV2", _range(5), n(0), False, **VECTORS), 1, VECTORS))
    yield _all(op("UnbatchDataset", op("BatchDataset", _range(5), n(2), **VECTORS), **SCALARS))
    ragged = op("MapDataset", _range(4), f=function(lambda k: op("Range", n(0), k, n(1)), i64), **VECTORS)
    matrices = {"output_types": (i64,), "output_shapes": (shape(None, None),)}
    yield fails(*_steps(op("BatchDatasetV2", ragged, n(2), False, **matrices), 1, matrices))
    padded = {"output_shapes": matrices["output_shapes"], "N": 1, "Toutput_types": (i64,)}
    padding = ragged, n(3), n([-1]), n(-7)
    first, second = op("PaddedBatchDataset", *padding, **padded), op("PaddedBatchDatasetV2", *padding, False, **padded)
    yield means(*(case(*_steps(dataset, 2, matrices)) for dataset in (first, second)))  # TensorFlow trips on the first.
    yield from _exactly(op("PaddedBatchDatasetV2", ragged, n(3), n([5]), n(9), True, **padded), 1, matrices)
    yield fails(*_steps(op("PaddedBatchDatasetV2", ragged, n(3), n([1]), n(0), False, **padded), 1, matrices))


def functions():
    scaled = function(lambda k, gain: op("Mul", k, gain), i64, i64)
    yield _all(op("MapDataset", _range(5), n(3), f=scaled, **SCALARS))
    yield _all(op("ParallelMapDataset", _range(50), n(3), 4, f=scaled, **SCALARS))
    yield _all(op("ParallelMapDatasetV2", _range(50), n(3), n(-1), f=scaled, **SCALARS))
    yield case(*_steps(op("MapAndBatchDataset", _range(5), n(3), n(3), n(2), False, f=scaled, **VECTORS), 2, VECTORS))
    inverse = op("MapDataset", _range(-2, 3, 1), f=function(lambda k: op("FloorDiv", n(12), k), i64), **SCALARS)
    yield fails(_all(inverse))
    yield _all(op("IgnoreErrorsDataset", inverse, **SCALARS))
    differs = function(lambda k, other: op("NotEqual", k, other), i64, i64)
    for name in ("FilterDataset", "TakeWhileDataset"):
        yield _all(op(name, _range(6), n(3), predicate=differs, **SCALARS))
    state = {"Tstate": (i64,), "Targuments": (), **SCALARS}
    yield _all(op("ScanDataset", _range(6), n(10), f=function(lambda s, k: [op("AddV2", s, k), s], i64, i64), **state))
    yield op("ReduceDataset", _range(1, 6, 1), n(2), f=scaled, **state)


def expansions():
    counted = function(lambda k: op("RangeDataset", op("Neg", k), k, n(2), **SCALARS), i64)
    lengths = op("TensorSliceDataset", n([3, 0, 5, 1, 4, 2, 7]), output_shapes=(shape(),))
    yield _all(op("FlatMapDataset", lengths, f=counted, **SCALARS))
    for cycle, block in ((1, 1), (2, 2), (3, 1), (4, 3), (20, 2)):
        yield _all(op("InterleaveDataset", lengths, n(cycle), n(block), f=counted, **SCALARS))
    for version, buffers in (("V2", []), ("V3", []), ("V4", [n(2), n(2)])):
        yield _all(op(f"ParallelInterleaveDataset{version}", lengths, n(3), n(2), *buffers, n(2), f=counted, **SCALARS))
    steps = {
        "key_func": function(lambda k: op("FloorMod", op("Square", k), n(5)), i64),
        "reduce_func": function(lambda key, window: op("BatchDataset", window, n(9), **VECTORS), i64, dtypes.variant),
        "window_size_func": function(lambda key: op("AddV2", key, n(2)), i64),
    }
    captures = {f"T{name}_other_arguments": () for name in steps}
    yield from _exactly(op("GroupByWindowDataset", _range(12), **steps, **captures, **VECTORS), 5, VECTORS)


def files():
    for compression, squeeze in (("", bytes), ("GZIP", lambda x: gzip.compress(x, mtime=0)), ("ZLIB", zlib.compress)):
        records, lines = _file("records", squeeze(RECORDS)), _file("lines", squeeze(LINES))
        yield _all(op("TFRecordDataset", [records, records], compression, n(0)), string)
        yield _all(op("TextLineDataset", [lines, lines], compression, n(0)), string)
        yield _all(op("FixedLengthRecordDatasetV2", lines, n(3), n(4), n(2), n(0), compression), string)
    records = _file("records", RECORDS)
    yield _all(op("TFRecordDatasetV2", [records], "", n(0), n([19])), string)
    yield _all(op("FixedLengthRecordDataset", _file("lines", LINES), n(1), n(8), n(0), n(0)), string)
    for damaged in (RECORDS[:-2], RECORDS.replace(b"three", b"there")):
        yield from _exactly(op("TFRecordDataset", _file("damaged", damaged), "", n(0)), 2, STRINGS)
    yield fails(_all(op("TFRecordDataset", str(FOLDER / "absent"), "", n(0)), string))


def queues():
    for v in ("", "V2"):
        held = {"component_types": (f32, string)}
        queue = op(f"FIFOQueue{v}", shapes=(shape(2), shape()), capacity=5, **held)
        filling = (
            op(f"QueueEnqueue{v}", queue, values(2), "a"),
            op(f"QueueEnqueueMany{v}", queue, values((3, 2)), list("bcd")),
        )
        yield case(
            *filling,
            *(op(f"QueueDequeue{v}", queue, **held), op(f"QueueSize{v}", queue)),
            *(op(f"QueueDequeueMany{v}", queue, count, **held) for count in (0, 2)),
            *(
                op(f"QueueClose{v}", queue),
                op(f"QueueIsClosed{v}", queue),
                op(f"QueueDequeueUpTo{v}", queue, 3, **held),
            ),
        )
        yield fails(*filling, op(f"QueueClose{v}", queue), op(f"QueueDequeueMany{v}", queue, 5, **held))
        yield fails(op(f"QueueClose{v}", queue), op(f"QueueEnqueue{v}", queue, values(2), "a"))
        yield fails(op(f"QueueEnqueue{v}", queue, values(3), "a"))
        held = {"component_types": (i32,)}
        padding = op(f"PaddingFIFOQueue{v}", shapes=(shape(None, 2),), **held)
        filling = [op(f"QueueEnqueue{v}", padding, values((rows, 2), i32)) for rows in (1, 3, 0)]
        yield case(*filling, op(f"QueueDequeueMany{v}", padding, 3, **held))
        mixing = op(f"RandomShuffleQueue{v}", shapes=(shape(),), min_after_dequeue=3, seed=4, seed2=9, **held)
        filling = op(f"QueueEnqueueMany{v}", mixing, list(range(20)))
        yield case(filling, op(f"QueueDequeueMany{v}", mixing, 17, **held))


def _reading(v, kind, paths, **attrs):
    queue, reader = op(f"FIFOQueue{v}", component_types=(string,)), op(f"{kind}Reader{v}", **attrs)
    start = op(f"QueueEnqueueMany{v}", queue, paths), op(f"QueueClose{v}", queue)
    return case(
        *start,
        *(op(f"ReaderRead{v}", reader, queue) for _ in range(2)),
        *(op(f"ReaderReadUpTo{v}", reader, queue, n(2)) for _ in range(2)),
        *(op(f"ReaderNumRecordsProduced{v}", reader), op(f"ReaderNumWorkUnitsCompleted{v}", reader)),
        *(op(f"ReaderReset{v}", reader), op(f"ReaderNumRecordsProduced{v}", reader)),
    )


def readers():
    records, lines = [_file("records", RECORDS)] * 6, [_file("lines", LINES)] * 6
    layout = {"header_bytes": 1, "record_bytes": 4, "footer_bytes": 2, "hop_bytes": 3}
    for kind, paths, attrs in (
        ("TFRecord", records, {}),
        ("TextLine", lines, {"skip_header_lines": 1}),
        ("FixedLengthRecord", lines, layout),
        ("WholeFile", lines, {}),
        ("Identity", list("abcdef"), {}),
    ):
        yield _reading("V2", kind, paths, **attrs)
        yield means(_reading("", kind, paths, **attrs), _reading("V2", kind, paths, **attrs))
    yield _reading("", "WholeFile", lines)


def sparse_elements():
    parts = n([[0, 1], [0, 3], [2, 0]]), values(3), n([4, 5])
    for out_type in (string, dtypes.variant):
        for name in ("SerializeSparse", "SerializeManySparse"):
            yield op("DeserializeSparse", op(name, *parts, out_type=out_type), dtype=f32)
    yield op("SerializeSparse", *parts)
    yield op("DeserializeManySparse", op("SerializeManySparse", parts[0], list("abc"), parts[2]), dtype=string)
    yield fails(op("DeserializeSparse", op("SerializeSparse", *parts), dtype=i32))
    yield fails(op("DeserializeSparse", ["a", "b", "c"], dtype=f32))
    many, one = (op(f"Add{kind}ToTensorsMap", *parts, shared_name="map") for kind in ("ManySparse", "Sparse"))
    for numbers in (many, op("Pack", one)):
        yield op("TakeManySparseFromTensorsMap", numbers, dtype=f32, shared_name="map")
    yield fails(op("TakeManySparseFromTensorsMap", n([5]), dtype=f32))


def windows():
    nested = {"output_types": (dtypes.variant,), "output_shapes": (shape(),)}
    ended = function(lambda window: op("ConcatenateDataset", window, _range(-1, 0, 1), **SCALARS), dtypes.variant)
    for size, shift, stride in ((3, 1, 1), (2, 4, 1), (3, 2, 2), (9, 3, 1)):
        for drops in (False, True):
            cut = op("WindowDataset", _range(7), n(size), n(shift), n(stride), drops, **nested)
            yield _all(op("ConcatenateDataset", op("FlatMapDataset", cut, f=ended, **SCALARS), _range(1), **SCALARS))
    yield fails(
        _all(op("FlatMapDataset", op("WindowDataset", _range(7), n(2), n(0), n(1), True, **nested), f=ended, **SCALARS))
    )


def choices():
    def slices(*numbers):
        return op("TensorSliceDataset", n(numbers), output_shapes=(shape(),))

    yield _all(op("UniqueDataset", slices(3, 1, 3, 2, 1), **SCALARS))
    yield case(*_steps(op("RandomDataset", n(3), n(4), **SCALARS), 5))
    yield from _exactly(op("ParallelBatchDataset", _range(5), n(2), n(2), False, **VECTORS), 3, VECTORS)
    for stops in (False, True):
        sources = slices(0, 1, 1, 1, 0, 0, 0), _range(3), _range(10, 12, 1)
        yield _all(op("DirectedInterleaveDataset", *sources, stop_on_empty_dataset=stops, **SCALARS))
    yield fails(_all(op("DirectedInterleaveDataset", slices(2), _range(3), _range(3), **SCALARS)))


def optional_elements():
    kind = {"output_types": (i64, string), "output_shapes": (shape(None), shape())}
    source = op("TensorDataset", n([1, 2]), "a", output_shapes=kind["output_shapes"])
    handle = op("IteratorV2", **kind, **UNSHARED)
    start = op("MakeIterator", source, handle)
    first, second = (op("IteratorGetNextAsOptional", handle, **kind) for _ in range(2))
    read = op("OptionalGetValue", first, **kind)
    yield case(start, op("OptionalHasValue", first), read, op("OptionalHasValue", second))
    yield fails(start, read, op("OptionalGetValue", second, **kind))


def csv_files():
    kind = {"output_types": (i32, string), "output_shapes": (shape(), shape())}

    def rows(text, *excluded, name="CSVDataset", header=False, quotes=True, chosen=(), compression=""):
        layout = n(8), header, ",", quotes, "NA", n(list(chosen))
        inputs = _file("table", text), compression, *layout, array([0], i32), ["d"], *excluded
        return op(name, *inputs, **kind)

    for text in (b'1,"a\r\nb"\r\n2,"""\n"\r\n', b"1,a\rNA,\r", b' 1 , a\n2,""'):
        yield from _exactly(rows(text), 2, kind)
    yield from _exactly(rows(b'"x\ny",z\n1,a', name="ExperimentalCSVDataset", header=True), 1, kind)
    yield from _exactly(rows(b'1,"a\n2,b"', quotes=False), 2, kind)
    yield from _exactly(rows(gzip.compress(b"x,1,a,y\n", mtime=0), chosen=(1, 2), compression="GZIP"), 1, kind)
    yield from _exactly(rows(b"1,x,a\n", n([1]), name="CSVDatasetV2"), 1, kind)
    for text in (b"\n", b'1,"a\n2,c\n', b'1,a"b\n', b"1,a,3\n"):
        yield fails(*_steps(rows(text), 1, kind))
    yield fails(*_steps(rows(b"", header=True), 1, kind))


def tables_from_datasets():
    table = op("HashTableV2", key_dtype=string, value_dtype=i64)
    pairs = op("TensorSliceDataset", ["a", "b"], n([4, 5]), output_shapes=(shape(), shape()))
    yield case(op("InitializeTableFromDataset", table, pairs), op("LookupTableFindV2", table, ["b", "c"], n(-1)))
