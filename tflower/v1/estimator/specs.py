"""What a `model_fn` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from tflower.compiler.frontend.graph import convert_to_tensor
from tflower.v1.estimator.export import ExportOutput, PredictOutput
from tflower.v1.ops.arrays import reshape
from tflower.v1.saved_model import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_KEY
from tflower.v1.train.scaffolds import Scaffold


class ModeKeys:
    TRAIN, EVAL, PREDICT = "train", "eval", "infer"


_REQUIRED = {ModeKeys.TRAIN: ("loss", "train_op"), ModeKeys.EVAL: ("loss",), ModeKeys.PREDICT: ("predictions",)}


class _Fields(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


class EstimatorSpec(_Fields):
    """Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`."""

    def __new__(cls, *args: Any, **options: Any) -> Self:
        spec = _Fields(*args, **options)
        if missing := [name for name in _REQUIRED.get(spec.mode, ()) if getattr(spec, name) is None]:
            raise ValueError(f"Missing {' and '.join(missing)} in the EstimatorSpec of mode '{spec.mode}'.")
        fields: dict[str, Any] = {
            name: tuple(x or ()) if name.endswith("hooks") else x for name, x in spec._asdict().items()
        }
        fields["loss"], fields["scaffold"] = _scalar(spec.loss), spec.scaffold or Scaffold()
        fields["predictions"] = {} if spec.predictions is None else spec.predictions
        fields["eval_metric_ops"] = dict(spec.eval_metric_ops or {})
        if spec.mode == ModeKeys.PREDICT:
            fields["export_outputs"] = _with_default(
                spec.export_outputs or {DEFAULT_KEY: PredictOutput(spec.predictions)}
            )
        return super().__new__(cls, **fields)


def _scalar(loss: Any) -> Any:
    if loss is None or (loss := convert_to_tensor(loss)).shape.rank == 0:
        return loss
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, given: {loss!r}")
    return reshape(loss, [])


def _with_default(outputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(outputs, Mapping) or not all(isinstance(x, ExportOutput) for x in outputs.values()):
        raise TypeError(f"export_outputs must be a dictionary of ExportOutput objects, not {outputs!r}")
    if DEFAULT_KEY not in outputs and len(outputs) > 1:
        raise ValueError(f"One of several export_outputs must have the key '{DEFAULT_KEY}'")
    return {DEFAULT_KEY: next(iter(outputs.values())), **outputs}
