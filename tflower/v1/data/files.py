"""Datasets of the records in files. `filenames` is a tensor of any shape, or a dataset of names."""

from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1.data.datasets import Dataset, count, named
from tflower.v1.framework import nest
from tflower.v1.framework.specs import TensorSpec
from tflower.v1.framework.wrapping import apply
from tflower.v1.io.python_io import compression_name

_RECORD = TensorSpec((), dtypes.string)


def names_of(filenames: Any) -> Tensor:
    paths = nest.map_structure(lambda x: x.__fspath__() if hasattr(x, "__fspath__") else x, filenames)
    names: Tensor = raw.Reshape(convert_to_tensor(paths, dtypes.string), [-1])
    return names


class _FileDataset(Dataset):
    def __init__(self, filenames: Any, parallel_reads: Any, read: Callable[[Tensor], Tensor]) -> None:
        if not isinstance(filenames, Dataset):
            names = names_of(filenames)
            if parallel_reads is None:
                super().__init__(read(names), _RECORD)
                return
            filenames = Dataset.from_tensor_slices(names)
        if not isinstance(filenames.element_spec, TensorSpec) or not _RECORD.is_compatible_with(filenames.element_spec):
            raise TypeError(f"`filenames` must be a dataset of scalar strings, not of {filenames.element_spec}")
        cycle = 1 if parallel_reads is None else parallel_reads
        records = filenames.interleave(lambda name: Dataset(read(name), _RECORD), cycle, 1, parallel_reads)
        super().__init__(records.variant, _RECORD)


class _DelimitedDataset(_FileDataset):
    """Of a format that tells by itself where its records end."""

    _op_type: str

    @named
    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        def read(names: Tensor) -> Tensor:
            return apply(self._op_type, names, compression_name(compression_type), buffer_bytes(buffer_size))

        super().__init__(filenames, num_parallel_reads, read)


class TFRecordDataset(_DelimitedDataset):
    _op_type = "TFRecordDataset"


class TextLineDataset(_DelimitedDataset):
    _op_type = "TextLineDataset"


class FixedLengthRecordDataset(_FileDataset):
    @named
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        def read(names: Tensor) -> Tensor:
            layout = (count(0 if size is None else size) for size in (header_bytes, record_bytes, footer_bytes))
            settings = *layout, buffer_bytes(buffer_size), compression_name(compression_type)
            return apply("FixedLengthRecordDatasetV2", names, *settings)

        super().__init__(filenames, num_parallel_reads, read)


def buffer_bytes(size: Any) -> Tensor:
    """It matters only to TensorFlow, should the graph be exported."""
    return count(1 << 18 if size is None else size)
