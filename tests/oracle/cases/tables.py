"""Lookup tables, files, checkpoints and Example protos."""

import numpy as np
from notation import array, case, f32, fails, i32, i64, op, shape, string, values

from tflower.runtime import protos
from tflower.runtime.dtypes import as_dtype

KEYS, NUMBERS, NONE = array(["a", "b", "c"]), array([1, 2, 3], i64), array([], string)
MISSING = array(-1, i64)
FORMS = (("{}", ""), ("{}V2", "V2"), ("Anonymous{}", "V2"))


def _exported(size, keys, values):
    order = np.argsort(keys)
    return size, keys[order], values[order]


def fixed_tables():
    for form, version in FORMS:
        table = op(form.format("HashTable"), key_dtype=string, value_dtype=i64)
        start = op(f"InitializeTable{version}", table, KEYS, NUMBERS)
        yield case(start, op(f"LookupTableFind{version}", table, [["c", "z"], ["a", ""]], MISSING))
        described = (
            op(f"LookupTableSize{version}", table),
            op(f"LookupTableExport{version}", table, Tkeys=string, Tvalues=i64),
        )
        yield case(start, *described, view=_exported)
    yield case(op("LookupTableImportV2", table, KEYS, NUMBERS), op("LookupTableFindV2", table, "b", MISSING))
    yield fails(op("LookupTableFindV2", table, KEYS, MISSING))
    yield fails(op("InitializeTableV2", table, ["a", "a"], NUMBERS[:2]))
    yield fails(op("InitializeTableV2", table, KEYS, NUMBERS[:2]))
    yield fails(start, op("LookupTableFindV2", table, NUMBERS, MISSING))


def mutable_tables():
    for form, version in FORMS:
        reserved = [array(-1, i64), array(-2, i64)]
        kinds = [("MutableHashTable", [], ()), ("MutableHashTableOfTensors", [], (2,))]
        for name, inputs, size in (*kinds, ("MutableDenseHashTable", reserved, (2,))):
            if name == "MutableDenseHashTable" and not version:
                continue
            attrs = {"value_shape": shape(*size)} if size else {}
            table = op(form.format(name), *inputs, key_dtype=i64, value_dtype=f32, **attrs)
            steps = [
                op(f"LookupTableInsert{version}", table, keys, values((3, *size))) for keys in (NUMBERS, NUMBERS + 2)
            ]
            steps += [op("LookupTableRemoveV2", table, array([1, 9], i64))] if version else []
            found = op(f"LookupTableFind{version}", table, array([1, 3, 7], i64), values(size))
            yield case(*steps, found, op(f"LookupTableSize{version}", table))
    table = op("MutableHashTable", key_dtype=string, value_dtype=i64)
    steps = op("LookupTableInsert", table, ["z"], NUMBERS[:1]), op("LookupTableImport", table, KEYS, NUMBERS)
    yield case(*steps, op("LookupTableFind", table, ["z", "y", "a"], NUMBERS + 10))


def files():
    path = "words/vocabulary.txt"
    write = op("WriteFile", path, "the\t7\r\nflow\t-2\nof it\t3\n")
    yield case(write, op("ReadFile", path), op("MatchingFiles", ["words/voc*.txt"]))
    yield fails(op("ReadFile", "absent"))
    for version in ("", "V2"):
        for attrs in ({"value_index": 1}, {"value_index": -1, "vocab_size": 2, "offset": 5}):
            table = op(f"HashTable{version}", key_dtype=string, value_dtype=i64)
            start = op(f"InitializeTableFromTextFile{version}", table, path, key_index=0, **attrs)
            yield case(write, start, op(f"LookupTableFind{version}", table, ["flow", "of it", "?"], MISSING))
    for attrs in ({"value_index": 2}, {"value_index": 0}, {"value_index": 1, "vocab_size": 4}):
        yield fails(write, op("InitializeTableFromTextFileV2", table, path, key_index=0, **attrs))
    table = op("HashTableV2", key_dtype=i64, value_dtype=string)
    start = op("InitializeTableFromTextFileV2", table, path, key_index=-1, value_index=-2)
    yield case(write, start, op("LookupTableFindV2", table, NUMBERS, "?"))


def checkpoints():
    prefix = op("ShardedFilename", "saved/part", 0, 1)
    save, whole = op("SaveV2", prefix, ["w", "s"], ["", ""], values((4, 2)), KEYS), "saved/whole"
    merge = op("MergeV2Checkpoints", op("Pack", prefix), whole)
    yield case(prefix, save, merge, op("RestoreV2", whole, ["s", "w"], ["", "4 2 1,2:-"], dtypes=(string, f32)))
    yield fails(save, op("RestoreV2", prefix, ["x"], [""], dtypes=(f32,)))
    yield fails(save, op("RestoreV2", prefix, ["w"], [""], dtypes=(i32,)))
    save = op("Save", "./old", ["w"], values((4, 2)))
    yield case(save, op("Restore", "./old", "w", dt=f32))
    save = op("SaveSlices", "./old", ["w"], [""], values((4, 2)))
    yield case(save, op("RestoreSlice", "./old", "w", "4 2 -:1,1", dt=f32))


def tensor_protos():
    for x in (values((2, 3)), KEYS, array(3, i64), values(0)):
        yield op("ParseTensor", op("SerializeTensor", x), out_type=as_dtype(x.dtype))
    yield op("SerializeTensor", values((2, 3)))
    yield fails(op("ParseTensor", op("SerializeTensor", 1), out_type=f32))
    yield fails(op("ParseTensor", "text", out_type=f32))


def _feature(values):
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])] if values else None
    return protos.Feature(**{kind: {"value": values}} if kind else {})


def _example(lists=(), **features):
    context = {"feature": {name: _feature(values) for name, values in features.items()}}
    steps = {name: {"feature": list(map(_feature, rows))} for name, rows in dict(lists).items()}
    message = protos.SequenceExample(context=context, **({"feature_lists": {"feature_list": steps}} if steps else {}))
    return message.SerializeToString(deterministic=True)


EXAMPLES = [
    _example(ids=[1, 2, 3], size=[1.5, 2.0], tags=[b"a"]),
    _example(size=[0.5, 1.0], more=[7, 8]),
    _example(ids=[4], size=[]),
]
DENSE = {"dense_shapes": (shape(2), shape(None))}
DEFAULTS = [9.0, 8.0], array(0, i64)


def _without(node, *outputs):
    """For a single example TensorFlow leaves the splits of the batch open."""
    return case(*(node[index] for index in range(len(node.dtypes)) if index not in outputs))


def examples():
    sparse = {"sparse_types": (i64, string)}
    counts = {"Nsparse": 2, "Ndense": 2, "Tdense": (f32, i64)}
    for batch in (EXAMPLES, NONE):
        yield op("ParseExample", batch, NONE, "ids", "tags", "size", "more", *DEFAULTS, **counts, **sparse, **DENSE)
    keys = {"sparse_keys": ("ids", "tags"), "dense_keys": ("size", "more")}
    for one in EXAMPLES[:2]:
        yield op("ParseSingleExample", one, *DEFAULTS, num_sparse=2, **keys, **sparse, **DENSE)
    ragged = {"ragged_value_types": (i64,), "ragged_split_types": (i32,)}
    for batch in (EXAMPLES, EXAMPLES[0]):
        inputs = batch, NONE, ["tags"], ["size", "other"], ["ids"], *DEFAULTS
        parsed = op("ParseExampleV2", *inputs, num_sparse=1, sparse_types=(string,), **ragged, **DENSE)
        yield parsed if batch is EXAMPLES else _without(parsed, 6)
    for batch, key, size in (
        (EXAMPLES, "size", 2),
        (EXAMPLES[:1], "size", 3),
        (EXAMPLES[:1], "ids", 3),
        ([b"\xff"], "a", 1),
    ):
        attrs = {"Nsparse": 0, "Ndense": 1, "Tdense": (f32,), "sparse_types": (), "dense_shapes": (shape(size),)}
        yield fails(op("ParseExample", batch, NONE, key, array([], f32), **attrs))
    yield op("DecodeJSONExample", ['{"features": {"feature": {"a": {"bytesList": {"value": ["YQ=="]}}}}}'])


def sequence_examples():
    lists = {"words": [[b"a", b"b"], [], [b"c"]], "points": [[1.0, 2.0], [3.0, 4.0]]}
    batch = [_example(lists, ids=[1, 2], size=[1.0]), _example({"words": [[b"d"]]})]
    default = [7.0]
    types = {"context_sparse_types": (i64,), "feature_list_sparse_types": (string,), "feature_list_dense_types": (f32,)}
    types |= {"context_dense_shapes": (shape(1),), "feature_list_dense_shapes": (shape(2),), "Tcontext_dense": (f32,)}
    types |= {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
    for one in batch:
        inputs = one, ["points"], "ids", "size", "words", "points", default, "name"
        yield op("ParseSingleSequenceExample", *inputs, Ncontext_dense=1, **types)
    keys = {"context_sparse_keys": ("ids",), "context_dense_keys": ("size",), "Ncontext_dense": 1}
    keys |= {"feature_list_sparse_keys": ("words",), "feature_list_dense_keys": ("points",)}
    for optional in (("points",), ()):
        parsed = op(
            "ParseSequenceExample",
            batch,
            NONE,
            default,
            feature_list_dense_missing_assumed_empty=optional,
            **keys,
            **types,
        )
        yield parsed if optional else fails(parsed)
    ragged = {"context_ragged_value_types": (i64,), "context_ragged_split_types": (i64,)}
    ragged |= {"feature_list_ragged_value_types": (string,), "feature_list_ragged_split_types": (i32,)}
    for serialized in (batch, batch[0]):
        inputs = serialized, NONE, ["other"], ["size"], ["ids"], ["none"], ["points"], ["words"], [True], default
        parsed = op("ParseSequenceExampleV2", *inputs, **types, **ragged)
        yield parsed if serialized is batch else _without(parsed, 5, 12)
