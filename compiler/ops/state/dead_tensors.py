"""What becomes of the tensors that a Switch leaves without a value. Translation makes these ops; no graph has them."""

from tflower.compiler.core.control import absent
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError


@op("_Absent", "-> output: dtype", traits=Trait.OPAQUE)
def absent_result(*, dtype: DType) -> Value:
    """A branch's result that nothing will look at."""
    return absent(dtype)


@op("_Missing", "-> output: dtype", traits=Trait.OPAQUE)
def missing_value(*, dtype: DType, message: str) -> Value:
    """A value that is wanted and is not there: the region that holds it fails if it runs."""
    raise InvalidArgumentError(message)
