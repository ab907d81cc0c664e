"""Variables, their updates and the optimizers."""

import re
from itertools import count

from notation import UNKNOWN_RANK, array, c64, case, f16, f32, f64, fails, grid, i32, i64, op, shape, string, values

from tflower.compiler.ops import OPS
from tflower.runtime import dtypes

SIGNED_SLOTS = {"var": (-2, 2), "m": (-1, 1), "mg": (-0.3, 0.3), "linear": (-1, 1)}
_names = count()


class Variable:
    """A variable of either kind with the op that initialises it."""

    def __init__(self, value, resource, declared=None):
        self.dtype, self.resource = dtypes.as_dtype(value.dtype), resource
        attrs = {"dtype": self.dtype, "shape": declared or shape(*value.shape), "shared_name": f"v{next(_names) % 8}"}
        self.handle = op("VarHandleOp" if resource else "VariableV2", **attrs)
        self.start = op("AssignVariableOp" if resource else "Assign", self.handle, value, validate_shape=not declared)

    def read(self):
        return op("ReadVariableOp", self.handle, dtype=self.dtype) if self.resource else op("DeepCopy", self.handle)


def _updated(name, resource, value, *inputs, declared=None, **attrs):
    """The steps that change a variable and read it."""
    variable = Variable(value, resource, declared)
    return variable.start, op(name, variable.handle, *inputs, **attrs), variable.read()


def _checked(*steps, **tolerances):
    """A reference that is fetched shows the variable as the run leaves it, so only copies are compared."""
    is_reference = [bool(step.dtypes) and step.dtypes[0].is_ref for step in steps]
    return case(*(op("IsVariableInitialized", s) if ref else s for s, ref in zip(steps, is_reference)), **tolerances)


def assignments():
    for resource, suffix in ((False, ""), (True, "VariableOp")):
        for verb in ("", "Add", "Sub"):
            name = f"Assign{verb}{suffix}"
            for dtype, size in ((f32, (2, 3)), (i64, ()), (c64, (0,))):
                yield _checked(*_updated(name, resource, values(size, dtype), values(size, dtype)))
            for declared in (UNKNOWN_RANK, shape(None))[: 1 + resource]:
                yield _checked(*_updated(name, resource, values(3), values(3), declared=declared))
            if verb or not resource:
                yield fails(*_updated(name, resource, values(3), values(2)))
                yield fails(*_updated(name, resource, values(3), values(2), declared=UNKNOWN_RANK))
        yield _checked(*_updated(f"Assign{suffix}", resource, values(2, string), values(2, string)))
        steps = _updated(
            f"Assign{suffix}", resource, values(2), values((3, 1)), declared=UNKNOWN_RANK, validate_shape=False
        )
        yield _checked(*steps)


def lifetime():
    handle = op("VarHandleOp", dtype=f32, shape=shape(None, 2), shared_name="v")
    before, start = op("VarIsInitializedOp", handle), op("AssignVariableOp", handle, values((3, 2)))
    steps = [
        op(name, handle) for name in ("VarIsInitializedOp", "VariableShape", "DisableCopyOnRead", "DestroyResourceOp")
    ]
    yield case(before, start, *steps, op("VarIsInitializedOp", handle))
    yield fails(op("ReadVariableOp", handle, dtype=f32))
    yield fails(start, op("ReadVariableOp", handle, dtype=f64))
    old = op("Variable", dtype=f32, shape=shape())
    yield case(
        op("IsVariableInitialized", old),
        op(
            "Neg", op("DebugGradientRefIdentity", op("RefIdentity", op("Assign", old, values(3), validate_shape=False)))
        ),
    )
    yield fails(op("Neg", old))
    temporary = op("TemporaryVariable", dtype=f32, shape=shape(2), var_name="t")
    yield case(
        op("DestroyTemporaryVariable", op("AssignAdd", op("Assign", temporary, values(2)), values(2)), var_name="t")
    )


def counting():
    for name, resource, attrs in (("CountUpTo", False, {}), ("ResourceCountUpTo", True, {"T": i32})):
        yield _checked(*_updated(name, resource, array(2), limit=3, **attrs))
        yield fails(*_updated(name, resource, array(3), limit=3, **attrs))


def gathering():
    yield case(*_updated("ResourceGather", True, values((5, 3)), [[4, 0], [1, 1]], dtype=f32))
    yield case(*_updated("ResourceGather", True, values((2, 3, 2)), [[2, 0], [1, 1]], dtype=f32, batch_dims=1))
    yield case(*_updated("ResourceGatherNd", True, values((5, 3, 2)), [[4, 0], [1, 1]], dtype=f32))
    yield fails(*_updated("ResourceGather", True, values((5, 3)), [5], dtype=f32))
    yield fails(*_updated("ResourceGather", True, values((2, 3)), [[2, 0], [1, 1]], dtype=f32, batch_dims=-1))


def scattering():
    for prefix in ("", "Resource"):
        for verb in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
            name, resource = f"{prefix}Scatter{verb}", bool(prefix)
            for dtype in (f32, i32):
                yield _checked(*_updated(name, resource, values((4, 3), dtype), [3, 0, 3], values((3, 3), dtype, 1)))
            yield _checked(*_updated(name, resource, values(4), [[1], [2]], 1.5))
            yield fails(*_updated(name, resource, values(4), [4], values(1)))
            if verb not in ("Mul", "Div"):
                name = f"{prefix}ScatterNd{verb}"
                yield _checked(*_updated(name, resource, values((4, 3, 2)), [[3, 0], [1, 2]], values((2, 2))))
                yield fails(*_updated(name, resource, values((4, 3)), [[3, 3]], values(1)))
        bounds = [[1, 0], [4, 0], [2, -1]]
        name = f"{prefix}StridedSliceAssign"
        yield _checked(*_updated(name, bool(prefix), values((5, 3)), *bounds, values((2, 3)), begin_mask=2, end_mask=2))


def _optimizer_step(name, dtype=f32, gradient_shape=None, **attrs):
    variables, inputs, is_sparse = [], [], "Sparse" in name
    for argument in OPS[name].inputs:
        if argument.is_ref or argument.type is dtypes.resource:
            low, high = SIGNED_SLOTS.get(argument.name, (0.5, 2))
            variables.append(Variable(values((5, 3), dtype, low, high), not argument.is_ref))
            inputs.append(variables[-1].handle)
        elif argument.name in ("grad", "delta"):
            inputs.append(values(gradient_shape or (3 if is_sparse else 5, 3), dtype))
        else:
            special = {"indices": [4, 1, 4], "global_step": array(3, i64), "lr_power": array(-0.4, dtype)}
            inputs.append(special.get(argument.name, values((), dtype, 0.1, 0.9)))
    return *(v.start for v in variables), op(name, *inputs, **attrs), *(v.read() for v in variables)


def optimizers():
    for name in sorted(filter(re.compile("(Resource)?(Sparse)?Apply").match, OPS)):
        for attrs in grid(**dict.fromkeys(OPS[name].parameters, (False, True))):
            yield _checked(*_optimizer_step(name, **attrs))
        yield fails(*_optimizer_step(name, gradient_shape=(3, 4)))
    for dtype in (f64, f16):
        yield _checked(*_optimizer_step("ResourceApplyMomentum", dtype))
