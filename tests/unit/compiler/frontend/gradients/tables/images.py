from functools import partial

import numpy as np
from differences import fixed, op, positive, through, values

from tflower.compiler.frontend.graph import raw

singles = partial(values, dtype=np.float32)


def _constant(*elements):
    return fixed(np.array(elements, np.float32))


def resizing():
    for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"):
        yield op(name, singles(2, 3, 5, 2), [4, 3], half_pixel_centers=True)
        original = [3, 5] if "Nearest" in name else fixed(singles(2, 3, 5, 2))
        yield op(f"{name}Grad", singles(2, 4, 3, 2), original, align_corners=True)
    yield op("ScaleAndTranslate", singles(1, 5, 4, 2), [3, 6], _constant(0.6, 1.5), _constant(0.2, -0.3))


def sampling():
    boxes = np.array([[0.1, 0.2, 0.7, 0.9], [0.8, 0.1, 0.35, 0.6]], np.float32)
    yield op("CropAndResize", singles(2, 3, 3, 2), boxes, [1, 0], [3, 2])
    yield op("CropAndResize", singles(2, 3, 3, 2), fixed(boxes), [1, 0], [3, 2], method="nearest")
    quarter_turn = _constant([0, 1, 0, -1, 0, 2, 0, 0])  # The gradient is exact only if pixels go to pixels.
    yield op("ImageProjectiveTransformV2", singles(2, 3, 4, 2), quarter_turn, [4, 3], interpolation="BILINEAR")
    yield op("ImageProjectiveTransformV3", singles(2, 3, 4, 2), quarter_turn, [4, 3], 0.0, interpolation="NEAREST")


def colour():
    yield op("RGBToHSV", positive(12, 3))
    yield op("AdjustContrastv2", singles(2, 3, 2, 2), singles())


def _clipped(x, low=-1.0, high=2.0):
    return raw.Minimum(raw.Maximum(x, low), high)


def quantization():
    """Rounding is flat, so these gradients are by design those of the clipping alone, or of nothing at all."""
    x, ends = singles(4, 5) * 2, np.array([[-1] * 5, [2] * 5], np.float32)
    yield op("FakeQuantWithMinMaxArgs", x, min=-1.0, max=2.0, like=_clipped)
    yield op("FakeQuantWithMinMaxVars", x, ends[0, 0, ...], ends[1, 0, ...], like=_clipped)
    yield op("FakeQuantWithMinMaxVarsPerChannel", x, *ends, like=_clipped)
    yield op("QuantizeAndDequantize", x, like=raw.Identity)
    yield op("QuantizeAndDequantizeV2", x, -1.0, 2.0, like=lambda x, *_: raw.Identity(x))
    yield op("QuantizeAndDequantizeV3", x, -1.0, 2.0, 8, like=lambda x, *_: raw.Identity(x))
    yield op("QuantizeAndDequantizeV4", x, -1.0, 2.0, range_given=True, like=_clipped)
    yield through(lambda grad: raw.QuantizeAndDequantizeV4Grad(grad, x, -1.0, 2.0)[0], singles(4, 5))
