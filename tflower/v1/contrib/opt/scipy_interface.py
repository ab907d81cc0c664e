"""Minimising with `scipy.optimize`, which sees the variables as one vector."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tflower.runtime.errors import UnavailableError
from tflower.v1.framework.graphs import get_default_session, group, placeholder
from tflower.v1.ops.arrays import concat, reshape, split
from tflower.v1.ops.gradients import gradients
from tflower.v1.state.variables import Variable, trainable_variables


class ScipyOptimizerInterface:
    """Its further keywords go to `scipy.optimize.minimize`. An inequality holds where it is not negative."""

    def __init__(
        self,
        loss: Any,
        var_list: Sequence[Variable] | None = None,
        equalities: Sequence[Any] | None = None,
        inequalities: Sequence[Any] | None = None,
        var_to_bounds: Mapping[Variable, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._variables = variables = trainable_variables() if var_list is None else list(var_list)
        self._vector = _joined(variables)
        self._loss = self._with_gradient(loss)
        kinds = {"eq": equalities or (), "ineq": inequalities or ()}
        self._constraints = [(kind, self._with_gradient(tensor)) for kind in kinds for tensor in kinds[kind]]
        self._bounds = var_to_bounds and [
            pair
            for variable in variables
            for pair in np.broadcast(np.empty(variable.shape), *var_to_bounds.get(variable, (-np.inf, np.inf)))
        ]
        self._point = placeholder(self._vector.dtype, self._vector.shape)
        parts = split(self._point, [variable.shape.num_elements() for variable in variables])
        self._move = group([variable.assign(reshape(part, variable.shape)) for variable, part in zip(variables, parts)])

    def _with_gradient(self, tensor: Any) -> list[Any]:
        return [tensor, _joined(gradients(tensor, self._variables, unconnected_gradients="zero"))]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Callable[[Any], Any] | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """`loss_callback` gets the values of `fetches` at each evaluation, and `step_callback` each step's vector."""
        try:
            optimize = importlib.import_module("scipy.optimize")
        except ImportError:
            raise UnavailableError("ScipyOptimizerInterface needs SciPy: install tflower[scipy]") from None
        run = partial((session or get_default_session()).run, **run_kwargs)

        def at(wanted: Any, point: Any) -> Any:
            run(self._move, {self._point: point})
            return run(wanted, feed_dict)

        def objective(point: Any) -> tuple[Any, Any]:
            (loss, gradient), values = at([self._loss, list(fetches or ())], point)
            if loss_callback:
                loss_callback(*values)
            return loss, gradient.astype(np.float64)

        def in_double(tensor: Any) -> Callable[[Any], Any]:
            return lambda point: np.float64(at(tensor, point))

        settings = {
            "method": "L-BFGS-B",
            "callback": step_callback,
            "bounds": self._bounds and [(low, high) for _, low, high in self._bounds],
            "constraints": [
                {"type": kind, "fun": in_double(value), "jac": in_double(gradient)}
                for kind, (value, gradient) in self._constraints
            ],
        }
        start = np.float64(run(self._vector))
        result = optimize.minimize(objective, start, jac=True, **settings | self.optimizer_kwargs)
        run(self._move, {self._point: result.x})


def _joined(tensors: Sequence[Any]) -> Any:
    return concat([reshape(tensor, [-1]) for tensor in tensors], 0)
