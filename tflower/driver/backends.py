"""The back ends: what becomes of a module once it is in the core dialect."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from tflower.compiler.backends.cpu.device import cpu_device
from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.modules import emit_program
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import WHILE, Kind, Module
from tflower.passes.core.hoist import hoist
from tflower.passes.core.narrow import narrow_products
from tflower.passes.cpu.accumulate import accumulate_products
from tflower.passes.cpu.block_attention import block_attention
from tflower.passes.cpu.contract import contract
from tflower.passes.cpu.flush import flush_denormals
from tflower.passes.cpu.mask_zeros import mask_zeros
from tflower.passes.cpu.merge_rows import merge_rows
from tflower.passes.cpu.quantize import quantize
from tflower.passes.cpu.sections import form_sections
from tflower.passes.cpu.share_reads import share_reads
from tflower.passes.cpu.skip_zeros import skip_zeros
from tflower.passes.cpu.split import split_reductions
from tflower.passes.cpu.split_depth import split_depths
from tflower.passes.cpu.strips import cut_into_strips
from tflower.passes.cpu.tile import tile_products
from tflower.passes.cpu.winograd import winograd
from tflower.passes.fusion.fuse import fuse
from tflower.passes.fusion.fuse_rows import fuse_rows
from tflower.passes.graph.cse import cse
from tflower.passes.graph.prune import prune
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.native.program import Description

PRECISIONS = ("exact", "fast", "bfloat16", "int8")
"""Each allows the compiler all that those before it do."""


class Pass(NamedTuple):
    """A pass at its place in an order. With `on`, it is skipped unless the module has an op of one of those kinds.

    `run` may give False to say that it left nothing new to do. It is then idle, until some pass does not say so.
    """

    name: str
    run: Callable[[Module], bool | None]
    reason: str
    on: tuple[Kind, ...] = ()
    is_enabled: bool = True


class Backend(Protocol):
    def passes(self, module: Module) -> list[Pass]:
        """Those that take a module of the core dialect to what the back end emits, in order."""


class Emitted(NamedTuple):
    description: Description
    constants: Array
    weights: dict[int, Array]  # The large constants, by their places among the bindings.


@dataclass(frozen=True)
class Cpu:
    """Machine code for `target`, through LLVM."""

    target: Target = field(default_factory=Target.host)
    precision: str = "exact"
    exact_nodes: tuple[str, ...] = ()  # Nodes and scopes whose weights keep all their bits.
    is_profiled: bool = False  # Each kernel is timed, so no two run at once.

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InvalidArgumentError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")

    def allows(self, precision: str) -> bool:
        return PRECISIONS.index(self.precision) >= PRECISIONS.index(precision)

    @property
    def _must_flush(self) -> bool:
        return self.target.system == "web" and not self.allows("fast")

    @property
    def _masks_zeros(self) -> bool:
        """With wider vectors, fewer steps' weights fit the cache, and a mispredicted branch costs twice the work."""
        return self.target.vector_bytes == 32

    def passes(self, module: Module) -> list[Pass]:
        fusion = [
            Pass("fuse", fuse, "Decides which values are stored, so it follows every change to the arithmetic."),
            Pass("prune", prune, "Kernels hold copies of their ops, and the originals are dead."),
        ]
        if module.is_fused:
            return fusion
        is_fast, products = self.allows("fast"), (p.DOT,)
        tile = partial(tile_products, target=self.target)
        skip = partial(skip_zeros, vector_bytes=self.target.vector_bytes)
        strips = partial(cut_into_strips, strip_bytes=self.target.working_set_bytes)
        sections = partial(form_sections, lanes=self.target.vector_bytes // 4)
        is_narrow = self.allows("bfloat16")
        bits = "int8" if self.allows("int8") else "bfloat16"
        shorten = partial(quantize, precision=bits, target=self.target, exact_nodes=self.exact_nodes)
        return [
            Pass("narrow", narrow_products, "Comes before any pass lays weights out.", products),
            Pass("block-attention", block_attention, "Its loops leave `hoist` the packing of keys.", products),
            Pass("accumulate", accumulate_products, "Needs products whole, before they become partial sums.", products),
            Pass("quantize", shorten, "Needs the weights as the model has them.", (p.DOT, p.GATHER), is_narrow),
            Pass("mask-zeros", mask_zeros, "Gains more than `winograd` would.", products, self._masks_zeros),
            Pass("winograd", winograd, "Needs convolutions whole, before they are cut or tiled.", products, is_fast),
            Pass("prune", prune, "Frees the weights that were replaced.", (), is_fast),
            Pass("flush", flush_denormals, "The arithmetic is final.", (), self._must_flush),
            Pass("prune", prune, "Views were made anew.", (), self._must_flush),
            Pass("share-reads", share_reads, "Lets `cse` and `hoist` share the weights' packing.", (p.VARIABLE,)),
            Pass("skip-zeros", skip, "Takes the products that are not to be cut or tiled.", products),
            Pass("split-depth", split_depths, "Makes sums of partial products, which `split` must see.", products),
            Pass("split", split_reductions, "Gives long sums tasks for every thread.", (p.REDUCE,)),
            Pass("tile", tile, "Products have their final shapes now.", products),
            Pass("merge-rows", merge_rows, "Only a pad that a tiled product reads is sure to be stored.", (p.PAD,)),
            Pass("cse", cse, "Products that share an operand share its packed form.", products),
            Pass("prune", prune, "Weights that were packed are dead, and uses are about to be counted.", products),
            Pass("hoist", hoist, "Takes the packing of operands out of loops, too.", (WHILE,)),
            Pass("contract", contract, "Comes before fusion, so that repeated work rounds alike.", (), is_fast),
            Pass("prune", prune, "A dead product would count as a second use of its operands.", (), is_fast),
            *fusion,
            Pass("fuse-rows", fuse_rows, "Joins kernels, so it needs them made."),
            Pass("strips", strips, "Groups whole kernels, so they must be final."),
            Pass("sections", sections, "Takes the kernels that no strip wants.", (), not self.is_profiled),
        ]

    def emit(self, module: Module, unit: Unit) -> Emitted:
        weights = dict[int, Array]()
        return Emitted(*emit_program(module, unit, cpu_device(), weights=weights, profile=self.is_profiled), weights)
