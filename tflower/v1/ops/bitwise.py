"""`tf.bitwise`."""

from tflower.v1.framework.wrapping import wrap

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]

bitwise_and = wrap("BitwiseAnd", "x y")
bitwise_or = wrap("BitwiseOr", "x y")
bitwise_xor = wrap("BitwiseXor", "x y")
left_shift = wrap("LeftShift", "x y")
right_shift = wrap("RightShift", "x y")
invert = wrap("Invert")
