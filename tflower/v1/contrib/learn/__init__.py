"""`tf.contrib.learn`: the vocabularies and the MNIST reader that programs took from it."""

from tflower.v1.contrib.learn import datasets, preprocessing

__all__ = ["ModeKeys", "datasets", "preprocessing"]


class ModeKeys:
    TRAIN, EVAL, INFER = "train", "eval", "infer"
