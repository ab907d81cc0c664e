"""A dataset of the rows of CSV files. The host finds where each record ends, and DecodeCSV parses it as native code."""

from tflower.compiler import core
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Trait, Type, Value
from tflower.compiler.ops.common.host_functions import host_object
from tflower.compiler.ops.common.table import OPS, op
from tflower.runtime import dtypes

_INPUTS = (
    "filenames: string, compression_type: string, buffer_size: int64, header: bool, field_delim: string, "
    "use_quote_delim: bool, na_value: string, select_cols: int64, record_defaults: *output_types"
)


def _text(x: Value, what: str) -> str:
    return bytes(core.static(x, what).item()).decode(errors="surrogateescape")


def _decoder(defaults: list[Value], **settings: object) -> Module:
    """A function of a record and the columns' defaults."""
    body = Block([Value(Type(dtypes.string, ())), *(Value(default.type.erased()) for default in defaults)])
    attrs = {"OUT_TYPE": tuple(default.dtype for default in defaults), **settings}
    with building(body):
        types = [Type(default.dtype, ()) for default in defaults]
        body.results = list(current().create(OPS["DecodeCSV"], body.params, types, attrs).results)
    return Module({ENTRY: Function(ENTRY, body)})


@op("CSVDataset ExperimentalCSVDataset", f"{_INPUTS} -> handle: variant", traits=Trait.READS)
@op("CSVDatasetV2", f"{_INPUTS}, exclude_cols: int64 -> handle: variant", traits=Trait.READS)
def csv_dataset(
    names: Value,
    compression: Value,
    buffer_size: Value,
    header: Value,
    field_delim: Value,
    use_quote_delim: Value,
    na_value: Value,
    select_cols: Value,
    defaults: list[Value],
    exclude_cols: Value | None = None,
) -> Value:
    delimiter, has_quotes = _text(field_delim, "field_delim"), bool(core.static_int(use_quote_delim, "use_quote_delim"))
    chosen = core.static_ints(select_cols, "select_cols")
    if excluded := [] if exclude_cols is None else core.static_ints(exclude_cols, "exclude_cols"):
        core.require(not chosen, "Either select_cols or exclude_cols should be empty")
        chosen = [column for column in range(len(defaults) + len(excluded)) if column not in excluded][: len(defaults)]
    core.require(len(core.static(field_delim, "field_delim").item()) == 1, "field_delim should be only 1 char")
    layout = {"delimiter": delimiter, "has_quotes": has_quotes, "has_header": bool(core.static_int(header, "header"))}
    records = host_object("FileDataset", names, compression, format="Csv", **layout)
    settings = {"field_delim": delimiter, "use_quote_delim": has_quotes, "na_value": _text(na_value, "na_value")}
    decode = _decoder(defaults, select_cols=tuple(chosen), **settings)
    return host_object("MapDataset", records, *defaults, function=decode, preserves_count=True)
