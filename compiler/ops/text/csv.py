"""Records of delimited text. One loop finds all the fields, and one more for each dtype converts them."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, each, item, map_each, repeat, when
from tflower.compiler.ops.common.strings.building import Strings
from tflower.compiler.ops.common.strings.scanning import are_equal, between, byte, encoded, is_any, is_empty, skip, text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.number_parsing import parse_number
from tflower.runtime import dtypes


def _next_quote(string: Value, start: Value) -> Value:
    return skip(string, start, lambda code: ~is_any(code, '"'))


def _fields(records: Value, count: int, delimiter: str, has_quotes: bool, chosen: tuple[int, ...]) -> Value:
    """A row of `count` for each record. Line ends may come before a field. Nothing is read past the last one chosen."""
    fields = Buffer(core.zeros([records.shape[0] * count], dtypes.string))
    seen, stops = Locals(doubled_quotes=False), delimiter + "\r\n" + '"' * has_quotes
    with each(records) as (row, record):
        at, size = Locals(start=0, column=0, kept=0), core.string_size(record)

        def keep(field: Value) -> None:
            with when(core.equal(item(core.vector([*chosen, -1]), at.kept), at.column) if chosen else True):
                fields[core.select(at.kept < count, row * count + at.kept, -1)] = field
                at.kept += 1
            at.column += 1

        with repeat(lambda: (at.start < size) & (at.kept < count if chosen else True)):
            start, first = at.start, byte(record, at.start)
            is_quoted, is_line_end = is_any(first, '"') & has_quotes, is_any(first, "\r\n")
            at.start += 1
            with when(~is_line_end):
                end = Locals(position=skip(record, start, lambda code: ~is_any(code, stops)))
                with when(is_quoted):
                    end.position = _next_quote(record, start + 1)
                    with repeat(lambda: is_any(byte(record, end.position + 1), '"')):
                        end.position, seen.doubled_quotes = _next_quote(record, end.position + 2), True
                stop = end.position + as_index(is_quoted)
                message = "A field with a quote or a line end must be quoted whole, with its own quotes doubled"
                is_ended = core.equal(stop, size) | ((stop < size) & is_any(byte(record, stop), delimiter))
                core.require(is_ended, f"{message}: field {{}} in record {{}}", at.column, row)
                keep(between(record, start + as_index(is_quoted), end.position))
                at.start = stop + 1
        with when((size > 0) & is_any(byte(record, size - 1), delimiter)):
            keep(text(""))
        core.require(core.equal(at.kept, count), "Expect {} fields but have {} in record {}", count, at.kept, row)
    (found,) = core.cond(seen.doubled_quotes, lambda: [_unescaped(fields.items)], lambda: [fields.items])
    return core.reshape(found, (records.shape[0], count))


def _unescaped(fields: Value) -> Value:
    results = Strings(fields.shape[0])
    with each(fields) as (_, field):
        at = Locals(start=0)
        with repeat(lambda: at.start < core.string_size(field)):
            quote = _next_quote(field, at.start)
            results.add(between(field, at.start, quote + 1))
            at.start = quote + 2
        results.end_string()
    return core.reshape(results.finish(), fields.shape)


def _convert(fields: Value, columns: list[int], defaults: list[Value], missing: str) -> Value:
    """A row for each of these columns, which have one dtype."""
    dtype, numbers = defaults[0].dtype, core.vector(columns)
    fields = core.gather(core.transpose(fields, [1, 0]), [numbers])
    sizes = [core.product(default.shape) for default in defaults]
    for column, size in zip(columns, sizes):
        core.require(size <= 1, "There should only be 1 default per field but field {} has {}", column, size)
    fallbacks = core.concat([core.pad(core.flatten(default), [0], [1]) for default in defaults])
    are_optional = core.vector(sizes) > 0

    def convert(field: Value, place: Value, row: Value) -> Value:
        is_missing = is_empty(field) | (are_equal(field, text(missing)) if missing else False)
        found, column = Locals(value=item(fallbacks, place)), item(numbers, place)
        with when(is_missing):
            core.require(item(are_optional, place), "Field {} is required but missing in record {}!", column, row)
        with when(~is_missing):
            found.value, is_valid = (field, True) if dtype is dtypes.string else parse_number(field, dtype)
            core.require(is_valid, "Field {} in record {} is not a valid {}", column, row, dtype.name)
        return found.value

    return map_each(convert, dtype, fields, core.iota(fields.shape, 0), core.iota(fields.shape, 1))


@op("DecodeCSV", "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE")
def decode_csv(
    records: Value,
    defaults: list[Value],
    *,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: tuple[int, ...] = (),
) -> list[Value]:
    core.require(len(encoded(field_delim)) == 1, "field_delim should be only 1 char")
    ascends = all(a < b for a, b in zip((-1, *select_cols), select_cols))
    core.require(ascends, "select_cols should be strictly increasing indices, not {}", select_cols)
    core.require(len(select_cols) in (0, len(defaults)), "select_cols should match output size")
    delimiter = encoded(field_delim).decode("latin-1")
    fields = _fields(core.flatten(records), len(defaults), delimiter, use_quote_delim, select_cols)
    results: dict[int, Value] = {}
    for dtype in dict.fromkeys(default.dtype for default in defaults):
        columns = [column for column, default in enumerate(defaults) if default.dtype is dtype]
        converted = _convert(fields, columns, [defaults[column] for column in columns], na_value)
        results |= {column: core.pick(converted, place) for place, column in enumerate(columns)}
    return [core.reshape(results[column], records.shape) for column in range(len(defaults))]
