"""WordPiece: a word becomes the longest token of the vocabulary that starts it, and so on with what is left."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.common.imperative import Buffer, Growing, Locals, as_index, counting, each, item, repeat, when
from tflower.compiler.ops.common.row_splits import lengths_of, longest
from tflower.compiler.ops.common.strings.building import joined
from tflower.compiler.ops.common.strings.scanning import between, encoded, text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.tables import lookup, storage
from tflower.compiler.ops.text.tables.rows import words_for
from tflower.compiler.ops.text.unicode import read_character
from tflower.runtime import dtypes


def _is_listed(vocabulary: Value, key: Buffer, lead: Value, piece: Value) -> Value:
    """`key` is room in which to pack the two strings as one."""
    key[0] = size = core.string_size(lead) + core.string_size(piece)
    with counting(words_for(size)) as place:
        parts = (lead, 8 * place), (piece, 8 * place - core.string_size(lead))
        key[1 + place] = as_index(core.bitwise_or(*(core.string_word(*part, dtypes.uint64) for part in parts)))
    value = storage.find_one(vocabulary, key.items, core.constant(0), 1 + words_for(size))
    return (value >= 0) & core.not_equal(item(vocabulary, value), -1)


@op(
    "WordpieceTokenizeWithOffsets",
    "input_values: string, vocab_lookup_table: resource"
    " -> output_values: string, output_row_lengths: int64, start_values: int64, limit_values: int64",
    ranks=(1,),
    traits=Trait.READS,
)
def wordpiece(
    words: Value,
    table: Value,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    use_unknown_token: bool,
    unknown_token: str,
    max_chars_per_token: int = 0,
    split_unknown_characters: bool = False,
    output_row_partition_type: str = "row_lengths",
) -> list[Value]:
    lookup.table_of(table).keys.require_dtype(dtypes.string)
    lookup.table_of(table).values.require_dtype(dtypes.int64)
    vocabulary, most = lookup.read(table), longest(core.string_size(words))
    key = Buffer(core.zeros([2 + words_for(most + len(encoded(suffix_indicator)))], dtypes.int64))
    edges = Buffer(core.zeros([most + 1], dtypes.int64))  # Of the characters of one word.
    pieces, starts, ends = columns = [Growing(dtype, words.shape[0]) for dtype in (dtypes.string, *[dtypes.int64] * 2)]
    splits = Buffer(core.zeros([words.shape[0] + 1], dtypes.int64))

    def lead(start: Value) -> Value:
        return core.select(start > 0, text(suffix_indicator), text(""))

    def add(is_known: core.Condition, piece: Value, start: Value | int, end: Value) -> None:
        pieces.append(core.select(is_known | (not use_unknown_token), piece, text(unknown_token)))
        starts.append(start)
        ends.append(end)

    with each(words) as (row, word):
        size, first = core.string_size(word), pieces.size
        at = Locals(count=0, done=0, fails=(is_long := size > max_bytes_per_word))
        with repeat(lambda: ~is_long & (edges[at.count] < size)):
            edges[at.count + 1] = read_character(word, edges[at.count])[1]
            at.count += 1
        with repeat(lambda: (at.done < at.count) & ~at.fails):
            start, reach = edges[at.done], at.done + max_chars_per_token if max_chars_per_token > 0 else at.count
            trial = Locals(stop=core.minimum(reach, at.count) + 1, is_found=False)
            with repeat(lambda: ~trial.is_found & (trial.stop > at.done + 1)):
                trial.stop -= 1
                trial.is_found = _is_listed(vocabulary, key, lead(start), between(word, start, edges[trial.stop]))
            add(trial.is_found, between(word, start, edges[trial.stop]), start, edges[trial.stop])
            at.done, at.fails = trial.stop, ~trial.is_found & (not split_unknown_characters)
        with when(at.fails):
            for column in columns:
                column.truncate(first)
            add(False, word, 0, core.select(is_long & use_unknown_token, len(encoded(unknown_token)), size))
        splits[row + 1] = pieces.size
    texts, begins, limits = (core.slice_axis(column.items, 0, 0, pieces.size) for column in columns)
    rows = lengths_of(splits.items) if output_row_partition_type == "row_lengths" else splits.items
    return [joined([lead(begins), texts]), rows, begins, limits]
