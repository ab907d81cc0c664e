"""Datasets of the rows of CSV files, and of parsed Examples."""

import csv
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, build, constant
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.delimited import csv_records
from tflower.runtime.formats.records import read_chunks
from tflower.v1.data.datasets import AUTOTUNE, Dataset
from tflower.v1.data.files import TFRecordDataset, buffer_bytes, names_of
from tflower.v1.framework.specs import TensorSpec
from tflower.v1.framework.wrapping import as_list
from tflower.v1.io import gfile
from tflower.v1.io.parsing import parse_example
from tflower.v1.io.python_io import compression_name
from tflower.v1.ops.arrays import reshape


class CsvDataset(Dataset):
    """Each element is a tuple of scalars. A dtype among `record_defaults` makes its column required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        if exclude_cols:
            if select_cols:
                raise ValueError("Give either `select_cols` or `exclude_cols`")
            select_cols = [i for i in range(len(record_defaults) + len(exclude_cols)) if i not in exclude_cols]
        defaults = [constant([], x) if isinstance(x, DType) else reshape(x, [-1]) for x in record_defaults]
        specs = tuple(TensorSpec((), default.dtype) for default in defaults)
        source = names_of(filenames), compression_name(compression_type), buffer_bytes(buffer_size)
        layout = header, field_delim, use_quote_delim, na_value, constant(list(select_cols or ()), dtypes.int64)
        shapes = [spec.shape for spec in specs]
        super().__init__(build("CSVDataset", *source, *layout, defaults, output_shapes=shapes), specs)


def _matches(patterns: Any) -> list[str]:
    names = [name for pattern in as_list(patterns) for name in sorted(gfile.Glob(pattern))]
    if not names:
        raise ValueError(f"No files match {patterns}")
    return names


def _records(
    files: Dataset, read: Callable[[Tensor], Dataset], readers: Any, buffer: Any, seed: Any, epochs: Any
) -> Dataset:
    """The records of the files, shuffled if there is a `buffer`."""
    records = files.interleave(read, readers or 1, 1)
    return (records.shuffle(buffer, seed) if buffer else records).repeat(epochs)


def _labelled(batches: Dataset, label: str | None) -> Dataset:
    if label is None:
        return batches
    if label not in batches.element_spec:
        raise ValueError(f"The label '{label}' is not among {list(batches.element_spec)}")
    return batches.map(lambda features: (features, features.pop(label)))


def _narrowest_default(fields: Iterable[str]) -> Tensor:
    """A blank of the first dtype that holds all of a column's fields."""
    given = np.array(list(fields), str)
    for dtype in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64):
        with suppress(ValueError, OverflowError, FloatingPointError), np.errstate(over="raise"):
            if np.array([(int if dtype.is_integer else float)(text) for text in given], dtype.numpy).size:
                return constant([0], dtype)
    return constant([""])


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: Any = AUTOTUNE,
    num_parallel_reads: Any = 1,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: Any = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches as dicts of columns. Their names come from the header, and their dtypes from the first rows."""
    paths = _matches(file_pattern)
    dialect: dict[str, Any] = {"delimiter": field_delim, "quotechar": '"' if use_quote_delim else None}

    def rows(path: str, start: int) -> Iterable[list[str]]:
        records = csv_records(
            read_chunks(path, compression_name(compression_type)), field_delim.encode(), use_quote_delim
        )
        lines = (record.decode(encoding, "surrogateescape") for record in itertools.islice(records, start, None))
        return csv.reader(lines, **dialect)

    if column_names is None:
        headers = {tuple(next(iter(rows(path, 0)), ())) for path in paths}
        if not header or len(headers) > 1:
            raise ValueError("Without `column_names`, all the files must have the same header")
        column_names = headers.pop()
    if len(set(column_names)) < len(column_names):
        raise ValueError(f"Some columns have the same name: {column_names}")
    chosen = sorted(x if isinstance(x, int) else column_names.index(x) for x in select_columns or column_names)
    if column_defaults is None:
        first = list(itertools.islice((row for path in paths for row in rows(path, header)), num_rows_for_inference))
        if any(len(row) != len(column_names) for row in first):
            raise ValueError(f"Some rows do not have {len(column_names)} fields")
        column_defaults = [_narrowest_default(row[x] for row in first if row[x] not in ("", na_value)) for x in chosen]
    settings = compression_type, None, header, field_delim, use_quote_delim, na_value, select_columns and chosen

    def read(path: Tensor) -> Dataset:
        records = CsvDataset(path, column_defaults, *settings)
        return records.ignore_errors() if ignore_errors else records

    files = Dataset.from_tensor_slices(paths)
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    records = _records(files, read, num_parallel_reads, shuffle and shuffle_buffer_size, shuffle_seed, num_epochs)
    batches = records.batch(batch_size, num_epochs is None)
    named = batches.map(lambda *columns: OrderedDict(zip((column_names[x] for x in chosen), columns)))
    return _labelled(named, label_name).prefetch(prefetch_buffer_size)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Mapping[str, Any],
    reader: Callable[..., Dataset] = TFRecordDataset,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: Any = AUTOTUNE,
    reader_num_threads: Any = 1,
    parser_num_threads: Any = 2,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    def read(path: Tensor) -> Dataset:
        return reader(path, *(reader_args or ()))

    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    records = _records(files, read, reader_num_threads, shuffle and shuffle_buffer_size, shuffle_seed, num_epochs)
    batches = records.batch(batch_size, drop_final_batch or num_epochs is None)
    return _labelled(batches.map(lambda x: parse_example(x, features)), label_key).prefetch(prefetch_buffer_size)
