"""`tf.keras.callbacks`: what a model calls as it trains."""

import csv
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflower.runtime import protos
from tflower.v1 import logging
from tflower.v1.io import summary
from tflower.v1.io.event_files import FileWriter
from tflower.v1.keras import backend as K
from tflower.v1.keras.utils import Progbar

__all__ = [
    "CSVLogger", "Callback", "EarlyStopping", "History", "LambdaCallback", "LearningRateScheduler", "ModelCheckpoint",
    "ProgbarLogger", "ReduceLROnPlateau", "TensorBoard", "TerminateOnNaN",
]  # fmt: skip


class Callback:
    """A subclass overrides the methods for the moments that it cares about. `logs` has the loss and the metrics."""

    model: Any = None
    params: Any = None
    validation_data: Any = None

    def set_model(self, model: Any) -> None:
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def _ignore(self, *args: Any, **options: Any) -> None:
        pass

    on_train_begin: Callable[..., Any] = _ignore
    on_train_end: Callable[..., Any] = _ignore
    on_epoch_begin: Callable[..., Any] = _ignore
    on_epoch_end: Callable[..., Any] = _ignore
    on_batch_begin: Callable[..., Any] = _ignore
    on_batch_end: Callable[..., Any] = _ignore
    on_test_begin = on_test_end = on_test_batch_begin = on_test_batch_end = _ignore
    on_predict_begin = on_predict_end = on_predict_batch_begin = on_predict_batch_end = _ignore

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.on_batch_end(batch, logs)


class LambdaCallback(Callback):
    def __init__(self, on_epoch_begin: Any = None, on_epoch_end: Any = None, **others: Any) -> None:
        given = {"on_epoch_begin": on_epoch_begin, "on_epoch_end": on_epoch_end, **others}
        vars(self).update({name: function for name, function in given.items() if function is not None})


class History(Callback):
    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[Any]] = {}

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


class ProgbarLogger(Callback):
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._done, target = 0, self.params["samples"] or self.params["steps"]
        self._bar = Progbar(target, verbose=self.params["verbose"], stateful_metrics=self.params["metrics"])
        if self.params["epochs"] > 1:
            print(f"Epoch {epoch + 1}/{self.params['epochs']}")

    def on_batch_end(self, batch: int, logs: Any) -> None:
        self._done += logs["size"] if self.params["samples"] else 1
        if self._bar.target is None or self._done < self._bar.target:
            self._bar.update(self._done, [(name, logs[name]) for name in self.params["metrics"] if name in logs])

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        self._bar.target = self._done
        self._bar.update(self._done, [(name, logs[name]) for name in self.params["metrics"] if name in logs])


class TerminateOnNaN(Callback):
    def on_batch_end(self, batch: int, logs: Any) -> None:
        if not np.isfinite(logs["loss"]):
            print(f"Batch {batch}: Invalid loss, terminating training")
            self.model.stop_training = True


class _Watcher(Callback):
    """Follows the best value of one entry of the logs. In the mode "auto", only an accuracy is better when larger."""

    monitor: str
    mode: str
    best: Any = None

    def _improves(self, logs: Any, margin: float = 0) -> bool | None:
        """None if the logs lack the entry."""
        if (value := logs.get(self.monitor)) is None:
            logging.warning("%s watches `%s`, but there are only %s", type(self).__name__, self.monitor, list(logs))
            return None
        sign = 1 if self.mode == "max" or (self.mode != "min" and "acc" in self.monitor) else -1
        if is_better := bool(sign * value - abs(margin) > (-np.inf if self.best is None else sign * self.best)):
            self.best = value
        return is_better


@dataclass(eq=False)
class ModelCheckpoint(_Watcher):
    filepath: Any
    monitor: str = "val_loss"
    verbose: int = 0
    save_best_only: bool = False
    save_weights_only: bool = False
    mode: str = "auto"
    save_freq: Any = "epoch"
    period: int = 1
    _epoch = _epochs_unsaved = _samples_unsaved = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_batch_end(self, batch: int, logs: Any) -> None:
        self._samples_unsaved += logs["size"]
        if self.save_freq != "epoch" and self._samples_unsaved >= self.save_freq:
            self._save(logs)

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        self._epochs_unsaved += 1
        if self.save_freq == "epoch" and self._epochs_unsaved >= self.period:
            self._save(logs)

    def _save(self, logs: Any) -> None:
        self._epochs_unsaved = self._samples_unsaved = 0
        if not self.save_best_only or self._improves(logs):
            path = os.fspath(self.filepath).format(epoch=self._epoch + 1, **logs)
            if self.verbose:
                print(f"Epoch {self._epoch + 1:05}: saving model to {path}")
            is_whole = not self.save_weights_only and self.model._listed()  # A subclass has no configuration.
            (self.model.save if is_whole else self.model.save_weights)(path)


@dataclass(eq=False)
class EarlyStopping(_Watcher):
    monitor: str = "val_loss"
    min_delta: float = 0
    patience: int = 0
    verbose: int = 0
    mode: str = "auto"
    baseline: float | None = None
    restore_best_weights: bool = False

    wait = stopped_epoch = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait, self.stopped_epoch, self.best, self.best_weights = 0, 0, self.baseline, None

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        if (is_better := self._improves(logs, self.min_delta)) is None:
            return
        self.wait = 0 if is_better else self.wait + 1
        if is_better and self.restore_best_weights:
            self.best_weights = self.model.get_weights()
        if not is_better and self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.best_weights is not None:
                self.model.set_weights(self.best_weights)
            if self.verbose:
                print(f"Epoch {epoch + 1:05}: early stopping")


@dataclass(eq=False)
class ReduceLROnPlateau(_Watcher):
    monitor: str = "val_loss"
    factor: float = 0.1
    patience: int = 10
    verbose: int = 0
    mode: str = "auto"
    min_delta: float = 1e-4
    cooldown: int = 0
    min_lr: float = 0
    epsilon: float | None = None  # The old name of `min_delta`.

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait, self.cooldown_counter, self.best = 0, 0, None

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        logs["lr"] = rate = K.get_value(self.model.optimizer.lr)
        if (is_better := self._improves(logs, self.min_delta if self.epsilon is None else self.epsilon)) is None:
            return
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        self.wait = 0 if is_better or self.cooldown_counter else self.wait + 1
        if self.wait >= max(self.patience, 1) and rate > self.min_lr:
            K.set_value(self.model.optimizer.lr, rate := max(float(rate) * self.factor, self.min_lr))
            self.cooldown_counter, self.wait = self.cooldown, 0
            if self.verbose:
                print(f"Epoch {epoch + 1:05}: ReduceLROnPlateau reducing learning rate to {rate}.")


@dataclass(eq=False)
class LearningRateScheduler(Callback):
    """`schedule` takes the epoch, and may take the present rate."""

    schedule: Callable[..., float]
    verbose: int = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        arguments = epoch, float(K.get_value(self.model.optimizer.lr))
        rate = self.schedule(*arguments[: len(inspect.signature(self.schedule).parameters)])
        K.set_value(self.model.optimizer.lr, rate)
        if self.verbose:
            print(f"Epoch {epoch + 1:05}: LearningRateScheduler setting learning rate to {rate}.")

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        logs["lr"] = K.get_value(self.model.optimizer.lr)


@dataclass(eq=False)
class CSVLogger(Callback):
    filename: Any
    separator: str = ","
    append: bool = False

    def on_train_begin(self, logs: Any = None) -> None:
        open(self.filename, "a" if self.append else "w").close()
        self._columns: list[str] = []

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        """The first epoch fixes the columns, which include those of a validation that is not yet due."""
        self._columns = self._columns or ["epoch", *sorted({*logs, *(self.params or {}).get("metrics", ())})]
        with open(self.filename, "a", newline="") as file:
            writer = csv.DictWriter(file, self._columns, "NA", "ignore", delimiter=self.separator)
            if not file.tell():
                writer.writeheader()
            writer.writerow({"epoch": epoch, **logs})


@dataclass(eq=False)
class TensorBoard(Callback):
    """Writes the graph, the logs, and histograms of the weights, but no gradients, images, embeddings or profiles.

    `update_freq` is "epoch", "batch" or a count of examples.
    """

    log_dir: Any = "./logs"
    histogram_freq: int = 0
    batch_size: int = 32
    write_graph: bool = True
    write_grads: bool = False
    write_images: bool = False
    embeddings_freq: int = 0
    embeddings_layer_names: Any = None
    embeddings_metadata: Any = None
    embeddings_data: Any = None
    update_freq: Any = "epoch"
    profile_batch: int = 2

    _batches = _samples = _samples_written = 0

    def set_model(self, model: Any) -> None:
        """A program that runs its own loop calls this, and then uses `writer` or `on_epoch_end`."""
        super().set_model(model)
        if asked := [name for name in ("write_grads", "write_images", "embeddings_freq") if getattr(self, name)]:
            logging.warning("tflower's TensorBoard callback writes nothing for %s", " or ".join(asked))
        self.writer = FileWriter(self.log_dir, K.get_graph() if self.write_graph else None)
        weights = model.weights if self.histogram_freq else []
        self._histograms = [summary.histogram(x.name.replace(":", "_"), x) for x in weights]

    def _write(self, prefix: str, logs: Any, step: int) -> None:
        numbers = {name: float(np.mean(x)) for name, x in (logs or {}).items() if name not in ("batch", "size")}
        values = [{"tag": f"{prefix}_{name}", "simple_value": x} for name, x in numbers.items()]
        self.writer.add_summary(protos.Summary(value=values), step)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        self._samples += (logs or {}).get("size", 1)
        if self._samples - self._samples_written >= {"epoch": np.inf, "batch": 1}.get(
            self.update_freq, self.update_freq
        ):
            self._write("batch", logs, self._batches)
            self._samples_written = self._samples
        self._batches += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._write("epoch", logs, epoch if self.update_freq == "epoch" else self._samples)
        for histogram in K.batch_get_value(self._histograms) if epoch % (self.histogram_freq or 1) == 0 else ():
            self.writer.add_summary(histogram, epoch)

    def on_train_end(self, logs: Any = None) -> None:
        self.writer.close()
