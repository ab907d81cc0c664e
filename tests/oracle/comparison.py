"""tflower's side of a case, held against TensorFlow's answer."""

import tempfile
import traceback
from contextlib import chdir

import engines
import numpy as np
from graphs import build, stripped

from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.compiler.frontend.translation.translate import to_module
from tflower.runtime import dtypes, errors

_TOLERANCES = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def _run(engine, program, dynamic):
    graph = graph_from_def(program.graph)
    feeds, fetches = ([graph.get_tensor_by_name(name) for name in names] for names in (program.feeds, program.fetches))
    module = to_module(graph, feeds, fetches, map(graph.get_operation_by_name, program.targets))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return engine(module, *program.feeds.values(), dynamic=dynamic, py_funcs={"divmod": np.divmod})


def _difference(case, ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{list(ours.shape)} instead of {theirs.dtype}{list(theirs.shape)}"
    dtype = dtypes.as_dtype(theirs.dtype)
    if dtype.kind in "fc":
        usual, wide = _TOLERANCES[dtype.real_dtype.name], np.complex128 if dtype.is_complex else np.float64
        rtol, atol = (usual if tolerance is None else tolerance for tolerance in (case.rtol, case.atol))
        agrees = np.isclose(ours.astype(wide), theirs.astype(wide), rtol, atol, equal_nan=True)
    elif dtype.is_integer and case.atol:
        agrees = np.abs(ours.astype(np.float64) - theirs) <= case.atol
    else:
        agrees = np.asarray(ours == theirs)
    if agrees.all():
        return None
    places = np.argwhere(~agrees)
    shown = (f"{place.tolist()} is {ours[tuple(place)]!r}, not {theirs[tuple(place)]!r}" for place in places[:3])
    return f"{len(places)} of {ours.size} elements differ: {'; '.join(shown)}".replace("np.", "")


def _fault(case, answer, *how):
    try:
        results = _run(*how)
    except errors.OpError as error:
        if not case.must_fail or isinstance(error, errors.InternalError):
            return f"raised {error!r}"
        if case.same_error and error.error_code != answer[0]:
            return f"raised {error!r} instead of {errors.error_class(answer[0]).__name__}: {answer[1][:200]}"
        return None
    if case.must_fail:
        return f"gave a result, where TensorFlow says: {answer[1][:200]}"
    if case.view:
        results, answer = case.view(*results), case.view(*answer)
        results, answer = (x if isinstance(x, list | tuple) else [x] for x in (results, answer))
    for index, (ours, theirs) in enumerate(zip(results, answer, strict=True)):
        if difference := _difference(case, ours, theirs):
            return f"output {index}: {difference}"
    return None


def _ways(fed, fixed, op_defs):
    """The interpreter runs every combination, and native code the two that are furthest apart.

    Where both would run the same, the interpreter's graph is stripped of its default attributes.
    """
    programs = {"fed": fed} | ({"constant": fixed} if len(fixed.feeds) < len(fed.feeds) else {})
    forms = {
        f"{'dynamic' if dynamic else 'static'}, {name}": (program, dynamic)
        for dynamic in (True, False)
        for name, program in programs.items()
        if not dynamic or any(x.ndim for x in program.feeds.values())
    }
    first, *_, last = [*forms, *forms]
    interpreted = {f"interpreter, {label}": (engines.interpret, *form) for label, form in forms.items()}
    del interpreted[f"interpreter, {first}"]
    interpreted[f"interpreter, {first}, stripped"] = (engines.interpret, stripped(fed, op_defs), forms[first][1])
    return interpreted | {f"native, {label}": (engines.run_native, *forms[label]) for label in (first, last)}


def check(case, answer, op_defs):
    """What is wrong, or None. Sizes are static and dynamic in turn, and settings fed and constant."""
    if isinstance(answer, tuple) != case.must_fail:
        return "TensorFlow raised no error" if case.must_fail else f"TensorFlow raised: {answer[1][:400]}"
    if case.must_fail and answer[1].startswith("No OpKernel"):
        return "TensorFlow fails only for lack of a kernel"
    fed, fixed = build(case), build(case, constants=True)
    if not (fed.fetches or case.must_fail):
        return "the case has nothing to compare"
    for label, how in _ways(fed, fixed, op_defs).items():
        try:
            fault = _fault(case, answer, *how)
        except Exception:
            fault = traceback.format_exc(limit=-4)
        if fault:
            return f"[{label}] {fault}"
    return None
