"""A module in Graphviz's DOT language: a box for each op, and a frame for each function and region."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from tflower.compiler.ir.literals import quote, spell, spell_elements
from tflower.compiler.ir.nodes import CALL, CONSTANT, Block, Module, Op, Value, owner
from tflower.compiler.ir.printer import print_type

_LONGEST_LABEL = 60
_REGION_NAMES = {"if": ("then", "else"), "while": ("condition", "body")}
_ENDPOINT = 'shape=box, style="rounded,filled", fillcolor="#dbeafe"'


def to_dot(module: Module) -> str:
    drawing = _Drawing()
    lines = ['node [shape=box, fontname="Helvetica", fontsize=10]', 'graph [fontname="Helvetica", labeljust=l]']
    for function in module.functions.values():
        lines += drawing.block(f"@{function.name}", function.body, function.inputs, function.outputs)
    return "digraph tflower {\n" + "".join(f"  {line}\n" for line in lines + drawing.edges) + "}\n"


def _label(*rows: str) -> str:
    """Text from a model stays text: DOT gives a meaning to quotes, backslashes and HTML's entities."""
    visible = (row if row.isprintable() else quote(row) for row in rows if row)
    shortened = (row if len(row) <= _LONGEST_LABEL else f"...{row[-_LONGEST_LABEL:]}" for row in visible)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return 'label="' + "\\n".join(row.translate(escapes) for row in shortened) + '"'


def _title(op: Op) -> str:
    if op.kind is CONSTANT and op.result.static_size == 1:
        return spell_elements(op.attrs["value"])
    return f"call {spell(op.attrs['callee'])}" if op.kind is CALL else op.kind.name


class _Drawing:
    def __init__(self) -> None:
        self.edges: list[str] = []  # Outside the frames, since an edge inside one would pull both its ends in.
        self._boxes: dict[Value, str] = {}
        self._count = 0

    def name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def connect(self, values: Iterable[Value], box: str, style: str = "") -> None:
        self.edges += [f"{source} -> {box}{style}" for source in dict.fromkeys(self._boxes[owner(v)] for v in values)]

    def block(
        self, title: str, block: Block, inputs: Iterable[str] = (), outputs: Iterable[str] = (), parent: str = ""
    ) -> Iterator[str]:
        """What a region yields flows into the box of its op, `parent`."""
        yield f"subgraph {self.name('cluster')} {{"
        yield f"{_label(title)}; color=gray"
        inputs, outputs = iter(inputs), iter(outputs)
        for param in block.params:
            self._boxes[param] = self.name("input")
            yield f"{self._boxes[param]} [{_label(next(inputs, ''), print_type(param.type))}, {_ENDPOINT}]"
        for op in block.ops:
            yield from self.op(op)
        if parent:
            self.connect(block.results, parent, " [color=gray]")
        else:
            for result in block.results:
                box = self.name("output")
                self.connect([result], box)
                yield f"{box} [{_label(next(outputs, 'return'))}, {_ENDPOINT}]"
        yield "}"

    def op(self, op: Op) -> Iterator[str]:
        box = self.name("op")
        types = ", ".join(print_type(result.type) for result in op.results)
        yield f"{box} [{_label(_title(op), op.node, types)}{', color=gray' if op.kind is CONSTANT else ''}]"
        self.connect([*op.operands, *(index for index in op.indices if isinstance(index, Value))], box)
        for region, title in zip(op.regions, _REGION_NAMES.get(op.kind.name, repeat(op.kind.name))):
            yield from self.block(title, region, parent=box)
            for operand, param in zip(op.operands, region.params):
                self.connect([operand], self._boxes[param], " [style=dashed]")
        self._boxes.update(dict.fromkeys(op.results, box))
