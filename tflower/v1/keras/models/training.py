"""Model: a network that can be fitted, evaluated and saved whole."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tflower.v1 import logging
from tflower.v1.framework import nest
from tflower.v1.keras import backend as K
from tflower.v1.keras import optimizers
from tflower.v1.keras.callbacks import Callback, History, ProgbarLogger
from tflower.v1.keras.engine import hdf5
from tflower.v1.keras.engine.network import one_or_all
from tflower.v1.keras.models.base import Network, require_new
from tflower.v1.keras.models.feeding import (
    Batch,
    Source,
    arrays_for,
    as_arrays,
    as_batch,
    by_position,
    count_of,
    is_in_memory,
    rows,
)
from tflower.v1.keras.models.objective import Objective
from tflower.v1.keras.serialization import serialize
from tflower.v1.keras.utils import Progbar

_OF_WORKERS = "max_queue_size", "workers", "use_multiprocessing"  # Batches are made in the calling thread.


def _accept(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - set(_OF_WORKERS):
        raise TypeError(f"Unrecognized keyword arguments: {sorted(unknown)}")


class Model(Network):
    """It runs in the session of `backend.get_session`."""

    optimizer: Any = None
    stop_training = False
    _objective: Objective | None = None
    _predict: Any = None

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        metrics: Any = None,
        loss_weights: Any = None,
        sample_weight_mode: Any = None,
        weighted_metrics: Any = None,
        target_tensors: Any = None,
    ) -> None:
        self.optimizer, self.loss, self._objective = optimizers.get(optimizer), loss, None
        settings = {
            "loss": loss,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
            "loss_weights": loss_weights,
        }
        self._compiled = settings | {"sample_weight_mode": sample_weight_mode, "target_tensors": target_tensors}
        if self.outputs:
            self._ready()

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super()._attributes().items() if name != "_compiled"}

    def _ready(self) -> Objective:
        if self.optimizer is None:
            raise RuntimeError("You must compile your model before training or testing it: use `model.compile`")
        if self._objective is None:
            with self.outputs[0].graph.as_default():
                self._objective = Objective(self, self._compiled)
        return self._objective

    total_loss = property(lambda self: self._ready().total_loss)
    metrics = property(lambda self: list(self._ready().metrics.values()))
    metrics_names = property(lambda self: ["loss", *self._ready().metrics])

    def reset_metrics(self) -> None:
        for metric in self.metrics:
            metric.reset_states()

    def _make_train_function(self) -> None:
        self._ready().function(True)

    def _make_predict_function(self) -> None:
        if self._predict is None:
            with self.outputs[0].graph.as_default():
                self._predict = K.function(self._fed_inputs, self.outputs, self.state_updates)

    # One batch

    def _as_arrays(self, batch: Batch) -> Batch:
        x, y, weights = batch
        return arrays_for(x, self._fed_inputs if self.outputs else ()), arrays_for(y, self.outputs), as_arrays(weights)

    def _inputs(self, x: Any) -> list[Any]:
        if not self.outputs:
            self._trace(x)
        arrays = by_position(x, self._fed_names, "inputs")
        if lacking := [name for name, array in zip(self._fed_names, arrays) if array is None]:
            raise ValueError(f"No data is given for the inputs {lacking}")
        return [a[:, None] if np.ndim(a) == 1 and K.ndim(fed) == 2 else a for a, fed in zip(arrays, self._fed_inputs)]

    def _run(self, is_training: bool, batch: Batch, class_weight: Any = None) -> list[Any]:
        inputs = self._inputs(batch[0])
        return self._ready().run(is_training, inputs, batch[1], batch[2], class_weight)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, reset_metrics: bool = True
    ) -> Any:
        results = self._run(True, self._as_arrays((x, y, sample_weight)), class_weight)
        if reset_metrics:
            self.reset_metrics()
        return one_or_all(results)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True) -> Any:
        results = self._run(False, self._as_arrays((x, y, sample_weight)))
        if reset_metrics:
            self.reset_metrics()
        return one_or_all(results)

    def predict_on_batch(self, x: Any) -> Any:
        inputs = self._inputs(self._as_arrays((x, None, None))[0])
        self._make_predict_function()
        return one_or_all(self._predict(inputs))

    # Many batches

    def _source(self, given: Batch, batch_size: int | None, steps: int | None, shuffle: Any = False) -> Source:
        fixed = self.inputs and K.ndim(self.inputs[0]) and self.inputs[0].shape[0].value
        source = Source(given, self._as_arrays, batch_size or fixed or 32, steps, shuffle)
        if not self.outputs:
            self._trace(source.peek()[0])
        return source

    def _notifier(self, callbacks: list[Callback], source: Source, **params: Any) -> Callable[..., None]:
        for callback in callbacks:
            callback.set_model(self)
            callback.set_params(
                {"samples": source.samples, "steps": source.steps, "batch_size": source.batch_size, **params}
            )

        def notify(event: str, *args: Any) -> None:
            for callback in callbacks:
                getattr(callback, f"on_{event}", lambda *args: None)(*args)

        return notify

    def _pass(self, mode: str, source: Source, notify: Callable[..., None], class_weight: Any = None) -> dict[str, Any]:
        """One epoch of "train" or "test". The loss is averaged by examples, or by batches if those are counted."""
        self.reset_metrics()
        logs: dict[str, Any] = {}
        total, count, names = 0.0, 0, self.metrics_names
        for number, batch in enumerate(source.epoch()):
            place = {"batch": number, "size": count_of(batch[0])}
            notify(f"{mode}_batch_begin", number, place)
            logs = dict(zip(names, self._run(mode == "train", batch, class_weight)))
            weight = place["size"] if source.samples else 1
            total, count = total + float(logs["loss"]) * weight, count + weight
            notify(f"{mode}_batch_end", number, place | logs)
            if self.stop_training and mode == "train":
                break
        return logs and logs | {"loss": total / count}

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_freq: Any = 1,
        **options: Any,
    ) -> History:
        epochs = options.pop("nb_epoch", epochs)
        _accept(options)
        given: Any = x, y, sample_weight
        if validation_split and validation_data is None:
            if not is_in_memory(x) or not 0 < validation_split < 1:
                raise ValueError(
                    "`validation_split` is a share of arrays, between 0 and 1. Else give `validation_data`"
                )
            arrays = self._as_arrays(given)
            cut = int(count_of(arrays) * (1 - validation_split))
            given, validation_data = rows(arrays, slice(cut)), rows(arrays, slice(cut, None))
        source, held_out = self._source(given, batch_size, steps_per_epoch, shuffle), None
        if validation_data is not None:
            parts = tuple(validation_data) if isinstance(validation_data, list) else validation_data
            held_out = self._source(as_batch(parts), batch_size, validation_steps)
        self._make_train_function()
        self.history, self.stop_training = History(), False
        names = [*self.metrics_names, *(f"val_{name}" for name in self.metrics_names if held_out)]
        listeners = [*(callbacks or ()), self.history, *[ProgbarLogger()] * bool(verbose)]
        notify = self._notifier(
            listeners, source, epochs=epochs, verbose=verbose, metrics=names, do_validation=bool(held_out)
        )
        notify("train_begin", {})
        for epoch in range(initial_epoch, epochs):
            notify("epoch_begin", epoch, {})
            if not (logs := self._pass("train", source, notify, class_weight)):
                logging.warning("The input ran out of data, so the training ends before epoch %d.", epoch + 1)
                break
            is_due = (
                (epoch + 1) % validation_freq == 0 if isinstance(validation_freq, int) else epoch + 1 in validation_freq
            )
            if held_out and is_due and not self.stop_training:
                held_out.restart()
                logs |= {f"val_{name}": value for name, value in self._test(held_out, notify).items()}
            notify("epoch_end", epoch, logs)
            if self.stop_training:
                break
        notify("train_end", {})
        self.reset_metrics()
        return self.history

    def _test(self, source: Source, notify: Callable[..., None]) -> dict[str, Any]:
        notify("test_begin", {})
        logs = self._pass("test", source, notify)
        notify("test_end", logs)
        self.reset_metrics()
        return logs

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        **options: Any,
    ) -> Any:
        _accept(options)
        source = self._source((x, y, sample_weight), batch_size, steps)
        logs = self._test(source, self._notifier(list(callbacks or ()), source, verbose=verbose))
        Progbar(count := source.samples or source.steps or 1, verbose=verbose).update(count, logs.items())
        return one_or_all(list(logs.values()))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int = 0,
        steps: int | None = None,
        callbacks: Any = None,
        **options: Any,
    ) -> Any:
        _accept(options)
        source, results = self._source((x, None, None), batch_size, steps), []
        notify = self._notifier(list(callbacks or ()), source, verbose=verbose)
        notify("predict_begin", {})
        for number, batch in enumerate(source.epoch()):
            notify("predict_batch_begin", number, {})
            results.append(nest.flatten(self.predict_on_batch(batch[0])))
            notify("predict_batch_end", number, {"outputs": results[-1]})
        notify("predict_end", {})
        if not results:
            raise ValueError("There is nothing to predict: the input is empty")
        return one_or_all([np.concatenate(parts) for parts in zip(*results)])

    def fit_generator(
        self,
        generator: Any,
        steps_per_epoch: Any = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Any = None,
        **options: Any,
    ) -> History:
        steps = steps_per_epoch and math.ceil(steps_per_epoch)
        return self.fit(generator, None, None, epochs, verbose, callbacks, steps_per_epoch=steps, **options)

    def evaluate_generator(
        self, generator: Any, steps: int | None = None, callbacks: Any = None, *, verbose: int = 0, **options: Any
    ) -> Any:
        return self.evaluate(generator, verbose=verbose, steps=steps, callbacks=callbacks, **options)

    def predict_generator(self, generator: Any, steps: int | None = None, **options: Any) -> Any:
        return self.predict(generator, steps=steps, **options)

    def save(
        self, filepath: Any, overwrite: bool = True, include_optimizer: bool = True, save_format: str | None = None
    ) -> None:
        """One HDF5 file, with the configuration, the weights, and how it was compiled."""
        if save_format not in (None, "h5"):
            raise NotImplementedError("A Keras model is saved as HDF5; for a SavedModel use tf.saved_model.simple_save")
        require_new(os.fspath(filepath), overwrite)
        records = {"model_config": serialize(self)}
        if is_trained := include_optimizer and isinstance(self.optimizer, optimizers.Optimizer):
            settings = {key: value for key, value in self._compiled.items() if key != "target_tensors"}
            records["training_config"] = settings | {"optimizer_config": serialize(self.optimizer)}
        with hdf5.writing(filepath, **records) as file:
            hdf5.write_weights(file.create_group("model_weights"), self.layers)
            if is_trained and self.optimizer.weights:
                values = dict(zip(self.optimizer.weights, self.optimizer.get_weights()))
                hdf5.write_variables(file.create_group("optimizer_weights"), values)
