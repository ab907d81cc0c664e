"""`tf.contrib.learn`: the first Estimators, and the vocabularies and the MNIST reader that programs took from it."""

from tflower.v1.contrib.learn import datasets, learn_runner, preprocessing
from tflower.v1.framework.namespaces import on_first_use

_MODULES = {
    "estimators": "Estimator MetricSpec ModeKeys ModelFnOps NotFittedError RunConfig SKCompat "
    "infer_real_valued_columns_from_input",
    "canned": "DNNClassifier DNNLinearCombinedClassifier DNNLinearCombinedRegressor DNNRegressor LinearClassifier "
    "LinearRegressor",
    "experiment": "Experiment",
}
_HOMES = {name: f"contrib.learn.{module}:{name}" for module, names in _MODULES.items() for name in names.split()}
__all__ = ["datasets", "learn_runner", "preprocessing"]
__all__ += list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)
