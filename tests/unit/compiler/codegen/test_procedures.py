import numpy as np
import pytest
from engines import run

from tflower.compiler.ir.parser import parse_module


@pytest.mark.parametrize(
    ("type", "x"),
    [
        ("f32[100, 3]", np.arange(300, dtype=np.float32).reshape(100, 3)),
        ("f32[0]", np.zeros(0, np.float32)),
        ("i8[5]", np.arange(-2, 3, dtype=np.int8)),
        ("bool[]", np.array(True)),
        ("f16[]", np.array(1.5, np.float16)),
        ("string[]", np.array(b"kept", object)),
    ],
)
def test_what_a_procedure_stores_outlives_its_arguments(type, x):
    text = f"""
        func @main(%x: {type}) {{
          %list = list_new [1] : variant[]
          call @keep %list, %x
          %y = list_get %list [0] {{code = 9, message = "unset"}} : {type}
          return %y
        }}
        func @keep(%list: variant[], %x: {type}) noinline {{
          list_set %list, %x [0]
          return
        }}
    """
    np.testing.assert_array_equal(run(parse_module(text), x)[0], x, strict=True)
