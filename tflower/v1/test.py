"""`tf.test`: the base class that TensorFlow 1's test files derive from."""

import random
import re
import shutil
import tempfile
import unittest
from collections.abc import Callable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any
from unittest import mock

import numpy as np
from google.protobuf import text_format

from tflower.compiler.frontend.graph import Graph, TensorLike, get_default_graph
from tflower.compiler.frontend.graph.defaults import SESSIONS
from tflower.compiler.frontend.graph.devices import merge_devices
from tflower.compiler.frontend.graph.graphs import GRAPHS, reset_default_graph
from tflower.runtime import dtypes
from tflower.runtime.errors import OpError
from tflower.v1.framework import nest
from tflower.v1.gradient_checking import compute_gradient, compute_gradient_error
from tflower.v1.sessions.session import Session

__all__ = [
    "TestCase", "compute_gradient", "compute_gradient_error", "get_temp_dir", "gpu_device_name", "is_built_with_cuda",
    "is_built_with_gpu_support", "is_gpu_available", "main", "mock",
]  # fmt: skip

_SEED = 87654321


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tflower-test-")


def get_temp_dir() -> str:
    """A folder that goes when the process ends."""
    return _scratch().name


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return False


is_built_with_cuda = is_built_with_gpu_support = is_gpu_available


def gpu_device_name() -> str:
    return ""


class TestCase(unittest.TestCase):
    """Each test starts with an empty default graph and fixed seeds. Assertions evaluate the tensors they are given."""

    _cached_session: Session | None = None
    _temp_dir: str | None = None

    def run(self, result: Any = None) -> Any:
        TestCase.setUp(self)  # Old tests often override it without calling it.
        return super().run(result)

    def setUp(self) -> None:
        GRAPHS.items.clear()
        reset_default_graph()
        get_default_graph().seed = _SEED
        random.seed(_SEED)
        np.random.seed(_SEED)

    def get_temp_dir(self) -> str:
        if self._temp_dir is None:
            self._temp_dir = tempfile.mkdtemp(dir=get_temp_dir())
            self.addCleanup(shutil.rmtree, self._temp_dir, ignore_errors=True)
        return self._temp_dir

    def session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Session:
        """A new session, for a `with` block."""
        return Session(graph=graph, config=config)

    @contextmanager
    def cached_session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Session]:
        """One session for the whole test."""
        if self._cached_session is None:
            self._cached_session = self.session(graph, config)
            self.addCleanup(self._cached_session.close)
        session = self._cached_session
        if graph not in (None, session.graph):
            raise ValueError("The graph used to get the cached session is different from the one that created it.")
        with session.graph.as_default(), session.as_default():
            yield session

    def test_session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> AbstractContextManager[Session]:
        """The cached session, unless a graph or a config is given."""
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")
        return self.cached_session() if graph is None and config is None else self.session(graph, config)

    test_session.__test__ = False  # type: ignore[attr-defined]

    def evaluate(self, tensors: Any) -> Any:
        if SESSIONS.top is not None:
            return SESSIONS.top.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    def _array(self, value: Any) -> Any:
        if any(isinstance(leaf, TensorLike) for leaf in nest.flatten(value)):
            value = nest.map_structure(
                lambda leaf: self.evaluate(leaf) if isinstance(leaf, TensorLike) else leaf, value
            )
        array = np.asarray(value)
        if array.dtype.kind in "SU":
            return np.char.encode(array).astype(object) if array.dtype.kind == "U" else np.asarray(value, object)
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array

    def _pairs(self, a: Any, b: Any, msg: str | None) -> Iterator[tuple[Any, Any]]:
        """Arrays of equal shapes, taken from mappings and ragged lists in step."""
        if isinstance(a, dict) or isinstance(b, dict):
            self.assertCountEqual(a, b, msg)
            yield from (pair for key in a for pair in self._pairs(a[key], b[key], msg))
            return
        try:
            x, y = self._array(a), self._array(b)
            is_nested = x.dtype == object and nest.is_nested(a) and any(map(nest.is_nested, x.flat))
        except ValueError:
            if not (nest.is_nested(a) and nest.is_nested(b)):
                raise
            is_nested = True
        if is_nested:
            self.assertEqual(len(a), len(b), msg)
            yield from (pair for items in zip(a, b) for pair in self._pairs(*items, msg))
        else:
            self.assertEqual(x.shape, y.shape, f"Shape mismatch: expected {x.shape}, got {y.shape}. {msg or ''}")
            yield x, y

    def assertAllClose(self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None) -> None:
        for x, y in self._pairs(a, b, msg):
            np.testing.assert_allclose(x, y, rtol, atol, err_msg=msg or "")

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        for x, y in self._pairs(a, b, msg):
            np.testing.assert_array_equal(x, y, err_msg=msg or "")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        a, b = (self.evaluate(value) if isinstance(value, TensorLike) else value for value in (a, b))
        by_type = {"float32": (float_rtol, float_atol), "complex64": (float_rtol, float_atol)}
        by_type |= {"float16": (half_rtol, half_atol), "bfloat16": (bfloat16_rtol, bfloat16_atol)}
        rtols, atols = zip((rtol, atol), *(by_type.get(np.asarray(value).dtype.name, (0, 0)) for value in (a, b)))
        self.assertAllClose(a, b, max(rtols), max(atols), msg)

    def assertNotAllClose(self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=f"The two values are close at all elements. {msg or ''}"):
            self.assertAllClose(a, b, rtol, atol)

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=f"The two values are equal at all elements. {msg or ''}"):
            self.assertAllEqual(a, b)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(self._array(a).min(), self._array(comparison_target))

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(self._array(a).min(), self._array(comparison_target))

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(self._array(a).max(), self._array(comparison_target))

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(self._array(a).max(), self._array(comparison_target))

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        target = self._array(target)
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(target, lower_bound)
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        strangers = np.setdiff1d(self._array(target), list(expected_set))
        self.assertFalse(strangers.size, f"These elements are not in the set {expected_set}: {strangers}")

    def assertNear(self, f1: float, f2: float, err: float, msg: str | None = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err}. {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: str | None = None) -> None:
        self.assertAllClose(farray1, farray2, 0, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: str | None = None) -> None:
        self.assertLess(np.linalg.norm(self._array(ndarray1) - self._array(ndarray2)), err, msg)

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        self.assertEqual([int(size) for size in input_a.shape], [int(size) for size in input_b.shape], msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(dtypes.as_dtype(target.dtype).base_dtype, expected_dtype)

    def assertDeviceEqual(self, device1: str, device2: str, msg: str | None = None) -> None:
        self.assertEqual(merge_devices("", device1), merge_devices("", device2), msg)

    def assertProtoEquals(self, expected: Any, message: Any, msg: str | None = None) -> None:
        """`expected` may be in text form."""
        self.assertEqual(
            text_format.Parse(expected, type(message)()) if isinstance(expected, str) else expected, message, msg
        )

    def assertLen(self, container: Sized, expected_len: int, msg: str | None = None) -> None:
        self.assertEqual(len(container), expected_len, msg)

    def assertEmpty(self, container: Sized, msg: str | None = None) -> None:
        self.assertLen(container, 0, msg)

    def assertNotEmpty(self, container: Sized, msg: str | None = None) -> None:
        self.assertNotEqual(len(container), 0, msg)

    def assertStartsWith(self, actual: str, expected_start: str, msg: str | None = None) -> None:
        self.assertEqual(actual[: len(expected_start)], expected_start, msg)

    @contextmanager
    def assertRaisesWithPredicateMatch(
        self, exception_type: type[Exception], expected_err_re_or_predicate: str | Callable[[Exception], Any]
    ) -> Iterator[None]:
        with self.assertRaises(exception_type) as caught:
            yield
        expected, error = expected_err_re_or_predicate, caught.exception
        matches = expected(error) if callable(expected) else re.search(expected, str(error))
        self.assertTrue(matches, f"The exception does not match {expected!r}: {error}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> AbstractContextManager[None]:
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    # Spellings that unittest has dropped.
    assertEquals = unittest.TestCase.assertEqual
    assertNotEquals = unittest.TestCase.assertNotEqual
    assertItemsEqual = unittest.TestCase.assertCountEqual
    assertRaisesRegexp = unittest.TestCase.assertRaisesRegex
    assertRegexpMatches = unittest.TestCase.assertRegex


def main(argv: list[str] | None = None) -> None:
    unittest.main(argv=argv)
