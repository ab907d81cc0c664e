"""`tf.quantization`: rounding floats as a quantised model would, so that training can allow for it."""

from tflower.v1.framework.wrapping import wrap

__all__ = ["fake_quant_with_min_max_args", "fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_per_channel"]

fake_quant_with_min_max_args = wrap(
    "FakeQuantWithMinMaxArgs", "inputs", min=-6.0, max=6.0, num_bits=8, narrow_range=False
)
fake_quant_with_min_max_vars, fake_quant_with_min_max_vars_per_channel = (
    wrap(f"FakeQuantWithMinMax{form}", "inputs min max", num_bits=8, narrow_range=False)
    for form in ("Vars", "VarsPerChannel")
)
