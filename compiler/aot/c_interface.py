"""The functions that a C program calls: `create`, `bind`, `run`, `error` and `destroy`.

They are compiled for the oldest processor of the architecture, and call nothing else until `create` has found that
this one will do.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_char, c_int64, c_void_p
from functools import partial

from tflower.compiler.aot import processor
from tflower.compiler.aot.c_surface import (
    OPTIONAL_TOKEN,
    is_bindable,
    object_ports,
    shape_text,
    sites_by_token,
)
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import F64, I32, I64, NULL, PTR, U32, VOID, Number, Reg, Ty, Unit, const
from tflower.compiler.codegen.support import heap, lists, pool, run, strings
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import count_fork, fork_count, return_if
from tflower.compiler.codegen.support.system import system
from tflower.runtime import dtypes, errors
from tflower.runtime.native.abi import MAX_THREADS, MESSAGE_SIZE, Pool, Slot, Tensor
from tflower.runtime.native.container import COMPLAINT
from tflower.runtime.native.program import Manifest, Part, Placed, Port

FUNCTIONS = ("create", "bind", "run", "error", "destroy")
_USE_PYTHON = "Load the library with tflower.runtime.load_library"


def _context_layout(manifest: Manifest) -> type[ctypes.Structure]:
    """Each program's bindings are a field named by its symbol."""
    fields = [
        ("pool", Pool),
        *((name, c_int64) for name in ("forks", "is_unfit", "is_initialised")),
        ("outputs", Slot * len(manifest.main.description.outputs)),
        *((part.symbol, c_void_p * part.description.binding_count) for part in manifest.parts),
        ("strings", c_void_p * len(manifest.parts)),  # The blocks with each program's constant strings.
        ("message", c_char * (2 * MESSAGE_SIZE)),
    ]
    return type("Context", (ctypes.Structure,), {"_fields_": fields})


def _status(code: int) -> Reg:
    return const(code, I32)


def _say(context: Record, template: str, *details: Reg | str) -> None:
    """`template` is for `printf`, so names from the model come as details."""
    arguments = (llvm.text(detail) if isinstance(detail, str) else detail for detail in details)
    system().format(context.message, context.layout.message.size, llvm.text(template), *arguments)


def _fail_if(context: Record, condition: Reg, code: int, template: str, *details: Reg | str) -> None:
    with llvm.when(condition, rarely=True):
        _say(context, template, *details)
        llvm.return_(_status(code))


class Interface:
    """`variables` has their first values and `texts` each program's constant strings, in `weights`."""

    def __init__(
        self,
        unit: Unit,
        stem: str,
        manifest: Manifest,
        weights: Reg,
        variables: Mapping[str, Placed],
        texts: Mapping[str, Placed],
    ) -> None:
        self.unit, self.stem, self.manifest, self.weights = unit, stem, manifest, weights
        self.variables, self.strings = variables, texts
        self.layout = _context_layout(manifest)

    def define(self) -> None:
        processor.define_complaint(self.unit)
        self._define_create()
        self._define_bind()
        self._define_run()
        self._define_error()
        self._define_destroy()

    @contextmanager
    def _function(self, name: str, result: Ty, *params: Ty) -> Iterator[list[Reg]]:
        with self.unit.function(
            f"{self.stem}_{name}", result, params, "", processor.baseline(self.unit.target)
        ) as made:
            yield made.params

    def _enter(self, address: Reg) -> Record:
        """An unfit processor keeps the message that `create` left."""
        context = Record(self.layout, address)
        return_if(address.eq(NULL), _status(errors.INVALID_ARGUMENT))
        return_if(context.is_unfit.ne(0), _status(errors.FAILED_PRECONDITION))
        context.message.store(const(0, llvm.I8))
        return context

    def _binding(self, context: Record, part: Part, place: int) -> Reg:
        return context.field(part.symbol).at(place, PTR)

    def _variable_bindings(self, context: Record) -> dict[str, list[Reg]]:
        found = defaultdict(list)
        for part in self.manifest.parts:
            for name, place in part.description.variables.items():
                found[name].append(self._binding(context, part, place))
        return found

    def _define_create(self) -> None:
        with self.unit.function("tflower_ignore", I32, [PTR, PTR, I32, PTR, I32], "internal") as ignore:
            llvm.return_(_status(errors.OK))
        with self._function("create", PTR, I32) as (threads,):
            size = ctypes.sizeof(self.layout)
            context = Record(self.layout, system().allocate(const(size)))
            return_if(context.address.eq(NULL), NULL)
            llvm.clear_bytes(context.address, size)
            complaint = llvm.call(COMPLAINT, PTR)
            with llvm.when(complaint.ne(NULL)):
                context.is_unfit = 1
                _say(context, "%s", complaint)
                llvm.return_(context.address)
            self._watch_for_forks()
            context.forks = fork_count().load(I64)
            _size_pool(Record(Pool, context.pool), threads.to(I64))
            for part in self.manifest.parts:
                self._binding(context, part, 0).store(self.weights.at(part.constants.offset))
            for part, site in sites_by_token(self.manifest.parts).get(OPTIONAL_TOKEN, ()):
                self._binding(context, part, site.binding).store(ignore.address)
            self._create_state(context)

    def _relocated(self, placed: Placed, failed: str) -> Reg:
        block = strings.relocated(self.weights.at(placed.offset), math.prod(placed.shape))
        llvm.jump_if(block.eq(NULL), failed, rarely=True)
        return block

    def _create_state(self, context: Record) -> None:
        failed, slot = llvm.label(), Record.on_stack(Slot)
        for position, part in enumerate(self.manifest.parts):
            context.strings.at(position, PTR).store(block := self._relocated(self.strings[part.symbol], failed))
            self._binding(context, part, 1).store(heap.data_of(block))
        for name, bindings in self._variable_bindings(context).items():
            handle = lists.list_new(1)
            llvm.jump_if(handle.eq(NULL), failed, rarely=True)
            for binding in bindings:
                binding.store(handle)
            if placed := self.variables.get(name):
                slot.data, slot.owner, slot.rank = self.weights.at(placed.offset), NULL, len(placed.shape)
                if placed.dtype is dtypes.string:
                    slot.owner = self._relocated(placed, failed)
                    slot.data = heap.data_of(slot.owner)
                slot.dtype = placed.dtype.as_datatype_enum
                for axis, size in enumerate(placed.shape):
                    slot.dims.at(axis, I64).store(size)
                llvm.jump_if(~lists.list_set(handle, 0, slot.address, placed.dtype.size), failed, rarely=True)
        llvm.return_(context.address)
        llvm.place(failed)
        llvm.call(f"{self.stem}_destroy", VOID, context.address)
        llvm.return_(NULL)

    def _watch_for_forks(self) -> None:
        with self.unit.function("tflower_forked", VOID, [], "internal") as forked:
            count_fork()
        with llvm.when(self.unit.zeroed("tflower.is_watching", 8).atomic("xchg", 1).eq(0)):
            system().call_after_fork(forked.address)

    def _notice_fork(self, context: Record) -> None:
        forks = fork_count().load(I64)
        with llvm.when(context.forks.ne(forks), rarely=True):
            context.forks = forks
            pool.forget_threads(context.pool)

    def _define_bind(self) -> None:
        tokens = sites_by_token(self.manifest.parts)
        with self._function("bind", I32, PTR, PTR, PTR, PTR) as (address, given, function, user):
            context = self._enter(address)
            _fail_if(context, given.eq(NULL), errors.INVALID_ARGUMENT, "The token is null")
            _fail_if(context, function.eq(NULL), errors.INVALID_ARGUMENT, "The function for '%s' is null", given)
            for token, sites in tokens.items():
                with llvm.when(system().texts_are_equal(given, llvm.text(token))):
                    is_refused = const(not all(is_bindable(site) for _, site in sites), llvm.BOOL)
                    refusal = f"'%s' passes objects of the host, which C cannot. {_USE_PYTHON}"
                    _fail_if(context, is_refused, errors.UNIMPLEMENTED, refusal, given)
                    for part, site in sites:
                        for position, pointer in enumerate((function, user)):
                            self._binding(context, part, site.binding + position).store(pointer)
                    llvm.return_(_status(errors.OK))
            known = ", ".join(f"'{token}'" for token in tokens) or "none"
            _say(context, "There is no callback '%s'. The library has %s", given, known)
            llvm.return_(_status(errors.NOT_FOUND))

    def _define_run(self) -> None:
        main, initializer = self.manifest.main, self.manifest.initializer
        inputs, outputs = main.description.inputs, main.description.outputs
        with self._function("run", I32, PTR, PTR, PTR) as (address, given, wanted):
            context = self._enter(address)
            if objects := object_ports(main.description):
                _say(context, f"'%s' holds objects of the host, which C cannot pass. {_USE_PYTHON}", objects[0])
                return llvm.return_(_status(errors.UNIMPLEMENTED))
            for name, array, ports in (("inputs", given, inputs), ("outputs", wanted, outputs)):
                if ports:
                    _fail_if(context, array.eq(NULL), errors.INVALID_ARGUMENT, f"The array of {name} is null")
            arguments, results = Record.on_stack(Slot, len(inputs)), Record.on_stack(Slot, len(outputs))
            for position in range(len(inputs)):
                _take_input(context, inputs, position, Record(Tensor, given)[position], arguments)
            self._notice_fork(context)
            if initializer:
                with llvm.when(context.is_initialised.eq(0), rarely=True):
                    _execute(context, initializer, arguments, results)
                    context.is_initialised = 1
            _execute(context, main, arguments, results)
            _give_outputs(context, outputs, results, Record(Tensor, wanted))
            llvm.return_(_status(errors.OK))

    def _define_error(self) -> None:
        with self._function("error", PTR, PTR) as (address,):
            llvm.return_(
                llvm.select(address.eq(NULL), llvm.text("The context is null"), Record(self.layout, address).message)
            )

    def _define_destroy(self) -> None:
        with self._function("destroy", VOID, PTR) as (address,):
            context = Record(self.layout, address)
            return_if(address.eq(NULL))
            with llvm.when(context.is_unfit.eq(0)):
                self._notice_fork(context)
                pool.pool_stop(context.pool)
                _release_slots(Record(Slot, context.outputs), len(self.manifest.main.description.outputs))
                for binding, *_ in self._variable_bindings(context).values():
                    heap.release(binding.load(PTR))
                heap.release_all(context.strings, len(self.manifest.parts))
                heap.trim()
            system().free(address)


def _size_pool(threads: Record, asked: Reg) -> None:
    threads.cores = cores = llvm.maximum(system().core_count(), 1)
    chosen = llvm.select(asked > 0, asked, system().number_in_environment("TFLOWER_NUM_THREADS"))
    threads.threads = llvm.minimum(llvm.select(chosen > 0, chosen, cores), MAX_THREADS)


def _dtype_name(number: Reg) -> Reg:
    name = llvm.text("unknown")
    for dtype in dtypes.ALL:
        name = llvm.select(number.eq(dtype.as_datatype_enum), llvm.text(dtype.name), name)
    return name


def _take_input(context: Record, ports: Sequence[Port], position: int, tensor: Record, slots: Record) -> None:
    port, slot = ports[position], slots[position]
    shape, dtype, rank, dims, data = port.shape or (), tensor.dtype, tensor.rank, tensor.shape, tensor.data
    refuse_if = partial(_refuse_input_if, context, port)
    with llvm.when(dtype.ne(port.dtype.as_datatype_enum), rarely=True):
        wanted = f"{port.dtype.name} ({port.dtype.as_datatype_enum})"
        refuse_if(const(True, llvm.BOOL), f"takes {wanted}, but was fed dtype %s (%d)", _dtype_name(dtype), dtype)
    takes = f"takes shape {shape_text(port)}"
    refuse_if(rank.ne(len(shape)), f"{takes}, but was fed rank %d", rank)
    if shape:
        refuse_if(dims.eq(NULL), "has a null shape")
    slot.data, slot.owner, slot.rank = data, NULL, len(shape)
    extent, is_filled = const(port.dtype.size, F64), const(True, llvm.BOOL)
    for axis, expected in enumerate(shape):
        size = dims.at(axis, I64).load(I64)
        refuse_if(size < 0 if expected is None else size.ne(expected), f"{takes}, but axis {axis} has size %lld", size)
        slot.dims.at(axis, I64).store(size)
        extent, is_filled = extent * llvm.maximum(size, 1).to(F64), is_filled & size.ne(0)
    if None in shape:
        refuse_if(extent > heap.LARGEST, "has a shape too large for any memory")
    refuse_if(is_filled & data.eq(NULL), "has null data")
    if port.dtype is dtypes.string:
        is_sound = strings.are_sound(data, lists.byte_count(slot.dims, slot.rank, 1))
        refuse_if(~is_sound, "has a string with null data, or with an impossible size")
    for axis, earlier, other in port.ties:
        sizes = [slots[n].dims.at(at, I64).load(I64) for n, at in ((position, axis), (earlier, other))]
        template = f"has size %lld on axis {axis}, which must equal the %lld on axis {other} of '%s'"
        refuse_if(sizes[0].ne(sizes[1]), template, *sizes, ports[earlier].name)


def _refuse_input_if(context: Record, port: Port, condition: Reg, template: str, *details: Reg | str) -> None:
    _fail_if(context, condition, errors.INVALID_ARGUMENT, f"The input '%s' {template}", port.name, *details)


def _execute(context: Record, part: Part, inputs: Record, outputs: Record) -> None:
    """A callback may return any number, but only TensorFlow's codes are passed on."""
    this_run = run.new_run(context.field(part.symbol), context.pool)
    status = run.execute(this_run, Reg(PTR, f"@{part.symbol}"), inputs, outputs)
    is_lost = llvm.Variable(const(False, llvm.BOOL))
    for position, port in enumerate(part.description.outputs):
        if port.dtype is dtypes.string:
            with llvm.when(status.eq(errors.OK)):
                is_lost.set(is_lost.get() | ~strings.contain(outputs[position].address))
    strings.let_go(this_run)
    with llvm.when(is_lost.get(), rarely=True):
        _release_slots(outputs, len(part.description.outputs))
        _say(context, "Out of memory")
        llvm.return_(_status(errors.RESOURCE_EXHAUSTED))
    with llvm.when(status.ne(errors.OK), rarely=True):
        node = llvm.select(this_run.node.eq(NULL), llvm.text(""), this_run.node)
        llvm.branch(
            node.load(llvm.I8).eq(0),
            lambda: _say(context, "%s", this_run.message),
            lambda: _say(context, "%s [node '%s']", this_run.message, node),
        )
        llvm.return_(llvm.select(status.to(U32) > errors.UNAUTHENTICATED, errors.UNKNOWN, status))


def _release_slots(slots: Record, count: Number) -> None:
    with llvm.loop(0, count) as position:
        heap.release(slots[position].owner)


def _give_outputs(context: Record, ports: Sequence[Port], results: Record, tensors: Record) -> None:
    """Each gets memory of its own, which the caller may write. The last run's go only now: they may be inputs."""
    kept, failed, done = Record(Slot, context.outputs), llvm.label(), llvm.label()
    for position, port in enumerate(ports):
        slot = results[position]
        with llvm.when(~heap.is_unshared(slot.owner)):
            copy = heap.duplicate(slot.data, lists.byte_count(slot.dims, slot.rank, port.dtype.size))
            llvm.jump_if(copy.eq(NULL), failed, rarely=True)
            heap.release(slot.owner)
            slot.data, slot.owner = heap.data_of(copy), copy
    llvm.jump(done)
    llvm.place(failed)
    _release_slots(results, len(ports))
    _say(context, "Out of memory")
    llvm.return_(_status(errors.RESOURCE_EXHAUSTED))
    llvm.place(done)
    _release_slots(kept, len(ports))
    llvm.copy_bytes(kept.address, results.address, len(ports) * lists.SLOT)
    for position, port in enumerate(ports):
        slot, tensor = kept[position], tensors[position]
        tensor.data, tensor.shape, tensor.rank = slot.data, slot.dims, slot.rank
        tensor.dtype = port.dtype.as_datatype_enum
