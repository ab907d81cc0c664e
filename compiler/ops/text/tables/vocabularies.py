"""Tables that are filled from a file or a dataset. The host only reads it."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.host_functions import on_each
from tflower.compiler.ops.common.imperative import Growing, Locals, as_index, counting, each, map_each, repeat, when
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.common.strings.scanning import between, byte, encoded, is_any, is_empty, skip
from tflower.compiler.ops.common.table import op, versions
from tflower.compiler.ops.text.number_parsing import to_numbers
from tflower.compiler.ops.text.tables.lookup import fill, table_of
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import OutOfRangeError

_LINE_NUMBER, _WHOLE_LINE = -1, -2


@shared
def _split_lines(content: Value) -> list[Value]:
    lines, at, size = Growing(dtypes.string), Locals(start=0), core.string_size(content)
    with repeat(lambda: at.start < size):
        stop = skip(content, at.start, lambda code: ~is_any(code, "\n"))
        line = between(content, at.start, stop - as_index(is_any(byte(content, stop - 1), "\r")))
        with when((stop < size) | ~is_empty(line)):
            lines.append(line)
        at.start = stop + 1
    return [lines.finish()]


def _column(lines: Value, column: int, dtype: DType, delimiter: int, offset: int, file: str) -> Value:
    if column == _LINE_NUMBER:
        core.require(dtype is dtypes.int64, "The number of a line is int64, not {}", dtype.name)
        return core.iota(lines.shape) + offset

    def field(line: Value, number: Value) -> Value:
        at, size = Locals(start=0, stop=-1), core.string_size(line)
        with counting(column + 1):
            at.start, at.stop = at.stop + 1, skip(line, at.stop + 1, lambda code: core.not_equal(code, delimiter))
        message = "Line {} of the vocabulary {} has no {} in column {}"
        core.require((size > 0) & (at.start <= size), message, number + 1, file, dtype.name, column)
        return between(line, at.start, at.stop)

    if column == _WHOLE_LINE:
        with each(fields := lines) as (number, line):
            core.require(~is_empty(line), "Line {} of the vocabulary {} is empty", number + 1, file)
    else:
        fields = map_each(field, dtypes.string, lines, core.iota(lines.shape))
    if dtype is dtypes.string:
        return fields
    message = f"Field {column} in line {{}} of the vocabulary is not a valid {dtype.name}"
    numbers = to_numbers(fields, dtype, message, first=1)
    return numbers + offset if dtype is dtypes.int32 else numbers  # TensorFlow offsets no other column.


@versions("InitializeTableFromTextFile", "table_handle: &, filename: string ->", Trait.WRITES, ranks=(None, 0))
def fill_from_file(
    handle: Value,
    path: Value,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> None:
    core.require(len(encoded(delimiter)) == 1, "The delimiter should be only 1 char")
    table, file = (
        table_of(handle),
        "file" if path.known is None else path.known.item().decode(errors="replace"),
    )

    content = on_each("ReadFile", path, stateful=True)

    def read() -> None:
        (lines,) = _split_lines(content)
        (count,) = lines.shape
        core.require((count > 0) | (vocab_size >= 0), "The vocabulary {} is empty", file, error=OutOfRangeError)
        core.require(count >= vocab_size, "Invalid vocab_size in {}: expected {} but got {}", file, vocab_size, count)
        lines = lines if vocab_size < 0 else core.slice_axis(lines, 0, 0, vocab_size)
        sides = (key_index, table.keys.dtype), (value_index, table.values.dtype)
        fill(handle, *(_column(lines, *side, encoded(delimiter)[0], offset, file) for side in sides))

    core.when(~core.list_has(handle, 0), read)


@op("InitializeTableFromDataset", "table_handle: resource, dataset: variant ->", traits=Trait.WRITES)
def fill_from_dataset(handle: Value, dataset: Value) -> None:
    sides = table_of(handle).keys, table_of(handle).values
    types = [Type(side.dtype, (None,)) for side in sides]
    fill(handle, *core.host_call("DatasetToPairs", [dataset], types, stateful=True, held=tuple(t.dtype for t in types)))
