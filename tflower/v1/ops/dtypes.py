"""The dtypes under TensorFlow's names."""

from tflower.runtime.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)  # fmt: skip
from tflower.runtime.dtypes import bool_ as bool
from tflower.v1.ops.elementwise import cast, saturate_cast

half, double = float16, float64
qint8, quint8, qint16, quint16, qint32 = int8, uint8, int16, uint16, int32  # The integers that store them.
float32_ref, float64_ref, int32_ref, int64_ref = float32.as_ref, float64.as_ref, int32.as_ref, int64.as_ref

__all__ = [
    "DType", "as_dtype", "bfloat16", "bool", "cast", "complex64", "complex128", "double", "float16", "float32",
    "float32_ref", "float64", "float64_ref", "half", "int8", "int16", "int32", "int32_ref", "int64", "int64_ref",
    "qint8", "qint16", "qint32", "quint8", "quint16", "resource", "saturate_cast", "string", "uint8", "uint16",
    "uint32", "uint64", "variant",
]  # fmt: skip
