"""The parts of `tf.contrib.training` that tf-slim has."""

from tflower.v1.alias.views import names_of_guest

globals().update(names_of_guest("tf_slim.training.training") | names_of_guest("tf_slim.training.evaluation"))
