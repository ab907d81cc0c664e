"""`tf.contrib.training`: `HParams`, buckets, and tf-slim's loops for training and evaluation."""

from tflower.v1.contrib.training.buckets import bucket, bucket_by_sequence_length
from tflower.v1.contrib.training.hparams import HParams as HParams
from tflower.v1.framework.namespaces import on_first_use

_FROM_SLIM = (
    "SummaryAtEndHook", "StopAfterNEvalsHook", "add_gradients_summaries", "checkpoints_iterator", "clip_gradient_norms",
    "clip_gradient_norms_fn", "create_train_op", "evaluate_once", "evaluate_repeatedly", "get_or_create_eval_step",
    "multiply_gradients", "train", "wait_for_new_checkpoint",
)  # fmt: skip

__all__ = ["HParams", "bucket", "bucket_by_sequence_length", *_FROM_SLIM]
__getattr__ = on_first_use(__name__, {name: f"contrib.training.loops:{name}" for name in _FROM_SLIM})
