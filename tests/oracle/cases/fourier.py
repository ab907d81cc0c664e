"""Fourier transforms."""

import numpy as np
from notation import c64, c128, case, f64, fails, means, op, values


def complex_transforms():
    for name, sizes in (("FFT", (0, 2, 32, 257, 37 * 41)), ("IFFT", (1, 7, 60, 1024, 2 * 263))):
        for size in sizes:
            yield op(name, values((2, size), c128))
        yield case(op(name, values(400, c64)), atol=1e-4)
        yield op(name, values((0, 4), c64))
        yield op(f"{name}2D", values((2, 6, 35), c128))
        yield op(f"{name}3D", values((3, 4, 5), c128))
        yield fails(op(f"{name}2D", values(4, c64)))


def older_names():
    for name in ("FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D"):
        x = values((2, 3, 4), c64)
        yield means(op(f"Batch{name}", x), op(name, x))


def real_transforms():
    for lengths in ([7], [1], [50], [4, 6], [3, 2, 5]):
        suffix = f"{len(lengths)}D" if len(lengths) > 1 else ""
        size = (2, *(length + 1 for length in lengths))
        yield op(f"RFFT{suffix}", values(size, f64), lengths, Tcomplex=c128)
        yield op(f"IRFFT{suffix}", values(size, c128), lengths, Treal=f64)
    yield case(op("RFFT", values((3, 512)), [512]), atol=1e-4)
    yield op("IRFFT", values((3, 257), c64), [512])
    yield op("RFFT", values((2, 0)), [0])
    yield op("RFFT", values((0, 8)), [8])
    yield fails(op("RFFT", values(4), [8]))
    yield fails(op("RFFT", values(4), [-1]))
    yield fails(op("IRFFT", values(4, c64), [4, 4]))


def named_axes():
    """TensorFlow has no CPU kernels for the ND ops. They crop, pad and move their axes, and then are the others."""
    for name, dtype, attrs in (
        ("FFT", c128, {}),
        ("IFFT", c128, {}),
        ("RFFT", f64, {"Tcomplex": c128}),
        ("IRFFT", c128, {"Treal": f64}),
    ):
        for lengths, axes in (([7], [1]), ([3, 8], [-1, 0]), ([4, 5, 6], [0, 1, 2])):
            x, inner = values((4, 5, 6), dtype), range(3 - len(axes), 3)
            sizes = [*lengths[:-1], lengths[-1] // 2 + 1 if name == "IRFFT" else lengths[-1]]
            fitted = np.pad(np.moveaxis(x, axes, inner), [(0, 8 * (axis in inner)) for axis in range(3)])
            fitted = fitted[(..., *map(slice, sizes))].copy()
            suffix = f"{len(axes)}D" if len(axes) > 1 else ""
            plain = op(f"{name}{suffix}", fitted, *([lengths] if attrs else []), **attrs)
            order = [*(axis for axis in range(3) if axis not in np.mod(axes, 3)), *np.mod(axes, 3)]
            yield means(op(f"{name}ND", x, lengths, axes, **attrs), op("Transpose", plain, np.argsort(order)))
