"""Places for the nodes of a graph, in rows from the inputs down."""

from dataclasses import dataclass, field

from tflower.compiler.ir.nodes import CONSTANT, Block, Module, Value, owner
from tflower.compiler.ir.printer import print_type


@dataclass
class Box:
    """A node of the graph. `sources` are the positions of earlier boxes, and `column` counts in boxes.

    The constants that it takes have no box of their own: `constants` has the type of each, by its node.
    """

    node: str
    op: str
    type: str
    sources: list[int] = field(default_factory=list)
    constants: dict[str, str] = field(default_factory=dict)
    row: int = 0
    column: float = 0


def lay_out(module: Module) -> list[Box]:
    """A box for each input and each node that computes. Functions stand one below the other."""
    boxes: list[Box] = []
    for function in module.functions.values():
        first, top = len(boxes), max((box.row + 2 for box in boxes), default=0)
        places: dict[Value, int] = {}
        for position, param in enumerate(function.body.params):
            places[param] = len(boxes)
            name = function.inputs[position] if function.inputs else f"{function.name}({position})"
            boxes.append(Box(name.removesuffix(":0"), "input", print_type(param.type)))
        _collect(function.body, boxes, places)
        _fold_constants(boxes, first)
        _assign_rows(boxes, range(first, len(boxes)), top)
    _assign_columns(boxes)
    return boxes


def _collect(block: Block, boxes: list[Box], places: dict[Value, int]) -> None:
    """The ops of a region stand among the others. A loop's state comes from its start, so there is no cycle."""
    for op in block.ops:
        used = list(op.operands)
        for region in op.regions:
            places.update((param, places[owner(operand)]) for param, operand in zip(region.params, op.operands))
            _collect(region, boxes, places)
            used += region.results
        kind = "Const" if op.kind is CONSTANT else op.kind.name.removeprefix("tf.")
        sources = list(dict.fromkeys(places[owner(value)] for value in used))
        places.update(dict.fromkeys(op.results, len(boxes)))
        boxes.append(Box(op.node, kind, ", ".join(print_type(result.type) for result in op.results), sources))


def _fold_constants(boxes: list[Box], first: int) -> None:
    """From `first` on, each constant goes into its users, with the Identity that reads a frozen weight."""
    used = {source for box in boxes[first:] for source in box.sources}
    folded: dict[int, dict[str, str]] = {}
    moved: dict[int, int] = {}
    kept = boxes[:first]
    for position, box in enumerate(boxes[first:], first):
        box.constants = {node: type for source in box.sources for node, type in folded.get(source, {}).items()}
        box.sources = [moved[source] for source in box.sources if source not in folded]
        if box.op in ("Const", "Identity") and not box.sources and position in used:
            folded[position] = box.constants | {box.node: "" if box.constants else box.type}
        else:
            moved[position] = len(kept)
            kept.append(box)
    boxes[:] = kept


def _assign_rows(boxes: list[Box], positions: range, top: int) -> None:
    """Each box is as high as its sources allow; then it sinks to just above its first user, as a variable should."""
    for position in positions:
        box = boxes[position]
        box.row = max((boxes[source].row + 1 for source in box.sources), default=top)
    lowest: dict[int, int] = {}
    for position in reversed(positions):
        box = boxes[position]
        box.row = lowest.get(position, box.row)
        for source in box.sources:
            lowest[source] = min(lowest.get(source, box.row), box.row - 1)


def _assign_columns(boxes: list[Box]) -> None:
    """From the outputs up, each box goes as near to the middle of its users as the others in its row allow."""
    rows: dict[int, list[int]] = {}
    for position, box in enumerate(boxes):
        rows.setdefault(box.row, []).append(position)
    wishes: dict[int, list[float]] = {}
    for row in sorted(rows, reverse=True):
        wanted = {at: sum(wishes[at]) / len(wishes[at]) if at in wishes else 0 for at in rows[row]}
        column = float("-inf")
        for position in sorted(wanted, key=lambda at: (wanted[at], not boxes[at].sources)):
            column = boxes[position].column = max(column + 1, wanted[position])
        drift = sum(boxes[at].column - wish for at, wish in wanted.items()) / len(wanted)
        for box in (boxes[position] for position in wanted):
            box.column -= drift
            for source in box.sources:
                wishes.setdefault(source, []).append(box.column)
    leftmost = min((box.column for box in boxes), default=0)
    for box in boxes:
        box.column -= leftmost
