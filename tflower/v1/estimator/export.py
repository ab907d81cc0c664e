"""`tf.estimator.export`: what a served model takes and gives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from tflower.runtime import dtypes
from tflower.v1 import saved_model
from tflower.v1.framework.graphs import is_tensor, placeholder
from tflower.v1.io.parsing import parse_example

__all__ = [
    "ClassificationOutput", "ExportOutput", "PredictOutput", "RegressionOutput", "ServingInputReceiver",
    "TensorServingInputReceiver", "build_parsing_serving_input_receiver_fn", "build_raw_serving_input_receiver_fn",
]  # fmt: skip


def _named(tensors: Any, default: str) -> dict[str, Any]:
    named = dict(tensors) if isinstance(tensors, Mapping) else {default: tensors}
    for name, tensor in named.items():
        if not is_tensor(tensor):
            raise ValueError(f"'{name}' must be a tensor, not {tensor!r}")
    return named


class _Receiver(NamedTuple):
    features: Any
    receiver_tensors: Any
    receiver_tensors_alternatives: Any


class TensorServingInputReceiver(_Receiver):
    """`features` go to the model, and are computed from the placeholders `receiver_tensors`."""

    def __new__(cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None) -> Self:
        others = {name: _named(tensors, "input") for name, tensors in (receiver_tensors_alternatives or {}).items()}
        return super().__new__(cls, features, _named(receiver_tensors, "input"), others or None)


class ServingInputReceiver(TensorServingInputReceiver):
    """The model always gets a dictionary."""

    def __new__(cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None) -> Self:
        return super().__new__(cls, _named(features, "feature"), receiver_tensors, receiver_tensors_alternatives)


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def receive() -> ServingInputReceiver:
        examples = placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(parse_example(examples, feature_spec), {"examples": examples})

    return receive


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def receive() -> ServingInputReceiver:
        fed = {
            key: placeholder(x.dtype, [default_batch_size, *x.shape.as_list()[1:]], x.op.name)
            for key, x in features.items()
        }
        return ServingInputReceiver(fed, fed)

    return receive


class ExportOutput:
    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define as_signature_def")


def _examples(receiver_tensors: Mapping[str, Any]) -> Any:
    if [x.dtype for x in receiver_tensors.values()] != [dtypes.string]:
        raise ValueError(f"The input must be one string tensor, but is {receiver_tensors}")
    return next(iter(receiver_tensors.values()))


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        self.outputs = _named(outputs, "output")

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return saved_model.predict_signature_def(receiver_tensors, self.outputs)


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Any = None, classes: Any = None) -> None:
        if scores is None and classes is None:
            raise ValueError("At least one of scores and classes must be set.")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return saved_model.classification_signature_def(_examples(receiver_tensors), self.classes, self.scores)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Any) -> None:
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return saved_model.regression_signature_def(_examples(receiver_tensors), self.value)


def signatures(receiver: Any, outputs: Mapping[str, ExportOutput]) -> dict[str, Any]:
    """One for each pair of inputs and output that fit each other."""
    inputs = {f"{name}:": tensors for name, tensors in (receiver.receiver_tensors_alternatives or {}).items()}
    found, reasons = {}, []
    for prefix, tensors in {"": receiver.receiver_tensors, **inputs}.items():
        for key, output in outputs.items():
            try:
                found[prefix + key] = output.as_signature_def(tensors)
            except ValueError as error:
                reasons.append(str(error))
    if not found:
        raise ValueError(f"None of the export_outputs can be served: {reasons}")
    return found
