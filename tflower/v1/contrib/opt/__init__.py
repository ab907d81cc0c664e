"""`tf.contrib.opt`: the optimizers in common use that `tf.train` lacks."""

from tflower.v1.contrib.opt.adam import AdaMaxOptimizer, LazyAdamOptimizer, NadamOptimizer
from tflower.v1.contrib.opt.averaging import MovingAverageOptimizer
from tflower.v1.contrib.opt.lars import LARSOptimizer
from tflower.v1.contrib.opt.scipy_interface import ScipyOptimizerInterface
from tflower.v1.contrib.opt.weight_decay import (
    AdamWOptimizer,
    DecoupledWeightDecayExtension,
    MomentumWOptimizer,
    extend_with_decoupled_weight_decay,
)

__all__ = [
    "AdaMaxOptimizer", "AdamWOptimizer", "DecoupledWeightDecayExtension", "LARSOptimizer", "LazyAdamOptimizer",
    "MomentumWOptimizer", "MovingAverageOptimizer", "NadamOptimizer", "ScipyOptimizerInterface",
    "extend_with_decoupled_weight_decay",
]  # fmt: skip
