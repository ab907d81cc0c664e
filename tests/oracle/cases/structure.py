"""Ops that pass tensors on, and those that make branches, loops and calls."""

from notation import UNKNOWN_RANK, array, c64, case, f32, f64, fails, function, i32, means, op, shape, string, values


def identities():
    for name in ("Identity", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst", "DebugGradientIdentity"):
        yield op(name, values((2, 3)))
    for name in ("Copy", "CopyHost", "DebugIdentity", "XlaSharding"):
        yield means(op(name, x := values(3)), op("Identity", x))
    for dtype in (string, c64):
        yield op("DeepCopy", values(3, dtype))
        yield op("Const", value=values((2, 0, 1), dtype), dtype=dtype)
    yield op("IdentityN", values(2), values((), i32))
    yield op("PlaceholderWithDefault", values(3), shape=shape(None))
    yield op("EnsureShape", values((2, 3)), shape=shape(None, 3))
    yield fails(op("EnsureShape", values((2, 3)), shape=shape(None, 4)))
    yield case(op("NoOp"), op("ControlTrigger"), op("Neg", values(3)))
    for name in ("Placeholder", "PlaceholderV2"):
        yield fails(op(name, dtype=f32, shape=UNKNOWN_RANK))


def callbacks():
    for name in ("PyFunc", "PyFuncStateless"):
        yield op(name, values((2, 3)), values(3), token="divmod", Tout=(f32, f32))
        yield fails(op(name, values(3), values(3), token="divmod", Tout=(f32, i32)))
        yield fails(op(name, values(3), values(2), token="divmod", Tout=(f32, f32)))
    inputs, attrs = values((2, 3)), {"token": "divmod", "Tout": (f32, f32)}
    yield means(op("EagerPyFunc", *inputs, **attrs), op("PyFunc", *inputs, **attrs))


def conditions():
    for x in (True, 0, -3, 0.0, 0.5, "", "a", values(0), [0], values((2, 0), string), [""]):
        yield op("ToBool", x)
    for names, index in ((("GPU", "CPU"), 1), (("TPU", "GPU"), 2)):
        yield means(op("DeviceIndex", device_names=names), op("Identity", index))


def _unary(name):
    return function(lambda x: op(name, x), f32)


def branches():
    for name in ("If", "StatelessIf"):
        for predicate in (True, False, 0, 2.5, values(0), values(2)):
            yield op(name, predicate, values(3), then_branch=_unary("Exp"), else_branch=_unary("Neg"), Tout=(f32,))
    for name in ("Case", "StatelessCase"):
        for index in (-1, 0, 1, 2, 3):
            yield op(name, index, values(3), branches=[_unary("Exp"), _unary("Neg"), _unary("Sin")], Tout=(f32,))
    both = function(lambda x: [op("Exp", x), op("Sin", x)], f32)
    padded = function(lambda x: [op("Neg", x), op("FakeParam", dtype=f32, shape=shape(None))], f32)
    for predicate in (True, False):
        chosen = op("If", predicate, values(3), then_branch=both, else_branch=padded, Tout=(f32, f32))
        yield op(
            "If", predicate, chosen[1], then_branch=_unary("Cos"), else_branch=function(lambda _: 1.0, f32), Tout=(f32,)
        )
    total = function(lambda x: op("Sum", x, 0), f32)
    yield op("If", True, values(3), then_branch=total, else_branch=_unary("Neg"), Tout=(f32,))


def switches():
    for predicate in (False, True):
        sides = op("Switch", values(3), predicate)
        yield case(op("Merge", op("Neg", sides[0]), op("Exp", sides[1])), ordered=False)
        variable = op("Assign", op("VariableV2", dtype=f32, shape=shape(3)), values(3))
        sides = op("RefSwitch", variable, predicate)
        yield case(op("AssignAdd", op("RefMerge", sides[0], sides[1]), values(3)), ordered=False)
    yield fails(op("Switch", 1.0, True)[0])


def loops():
    condition = function(lambda i, x: op("Less", i, 3), i32, f32)
    growing = function(lambda i, x: [op("AddV2", i, 1), op("ConcatV2", x, op("Sin", x), 0)], i32, f32)
    for name in ("While", "StatelessWhile"):
        for start in (0, 5):
            yield op(name, start, values(2), cond=condition, body=growing)


def counted_loops():
    step = function(
        lambda i, x, n: [op("ConcatV2", x, op("Sin", x), 0), op("AddV2", op("Mul", n, 3), i)], i32, f32, i32
    )
    for bounds in ((0, 3, 1), (1, 8, 3), (5, -2, -3), (2, 2, 1), (2, 2, 0), (2, 2, -1)):
        yield op("For", *bounds, values(2), 1, body=step)
    for bounds in ((0, 3, 0), (0, 3, -1), (3, 0, 1), ([0], 3, 1)):
        yield fails(op("For", *bounds, values(2), 1, body=step))


def mapped_functions():
    body = function(lambda x, n, w: [op("Mul", x, w), op("Neg", n)], f32, i32, f32)
    attrs = {"f": body, "Targuments": (f32, i32), "Tcaptured": (f32,), "output_types": (f32, i32)}
    for rows, first in ((4, shape(3)), (4, shape(None)), (1, UNKNOWN_RANK), (0, shape(3))):
        yield op("MapDefun", values((rows, 3)), values(rows, i32), values(3), output_shapes=(first, shape()), **attrs)
    for numbers, first in ((values(3, i32), shape(3)), (1, shape(3)), (values(4, i32), shape(2))):
        yield fails(op("MapDefun", values((4, 3)), numbers, values(3), output_shapes=(first, shape()), **attrs))
    growing = {"f": function(lambda n: op("Range", 0, n, 1), i32), "Targuments": (i32,), "Tcaptured": ()}
    growing |= {"output_types": (i32,), "output_shapes": (shape(None),)}
    yield op("MapDefun", [3, 3], **growing)
    yield fails(op("MapDefun", [3, 2], **growing))


def frames():
    """The loop that doubles a number until it is 100 or more, with a reference or a value for its variable."""
    for prefix in ("", "Ref"):
        start = op("Assign", op("VariableV2", dtype=f32, shape=shape()), 3.0) if prefix else 3.0
        entered = op(f"{prefix}Enter", start, frame_name="loop")
        limit = op("Enter", 100.0, frame_name="loop", is_constant=True)
        state = op(f"{prefix}Merge", entered, entered)
        sides = op(f"{prefix}Switch", state, op("LoopCond", op("Less", state, limit)))
        doubled = op("AssignAdd" if prefix else "AddV2", sides[1], sides[1])
        state.inputs[1] = op(f"{prefix}NextIteration", doubled)[0]
        yield case(op("Identity", op(f"{prefix}Exit", sides[0])), ordered=False)


def calls():
    both = function(lambda x, y: [op("Mul", x, op("Sin", y)), op("Sum", y, 0)], f64, f64)
    for name in ("PartitionedCall", "StatefulPartitionedCall"):
        yield op(name, values((2, 3), f64), values(3, f64), f=both, Tout=(f64, f64))
    batching = {"num_batch_threads": 1, "max_batch_size": 8, "batch_timeout_micros": 1}
    scaled = function(lambda x, y: op("Mul", x, y), f32, f32)
    yield op(
        "BatchFunction", values((2, 3)), values(3), f=scaled, Tin=(f32,), Tcaptured=(f32,), Tout=(f32,), **batching
    )
    inputs = values((2, 3), f64), values(3, f64), values((2, 3), f64), array(2, f64)
    yield op("SymbolicGradient", *inputs, f=both, Tout=(f64, f64))
    yield fails(op("SymbolicGradient", *inputs, f=both, Tout=(f64,)))
