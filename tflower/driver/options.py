"""What the optimiser may do."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from tflower.runtime.errors import InvalidArgumentError

_DEFAULT_FOLDED_BYTES = 10 << 20


@dataclass(frozen=True)
class OptimizerOptions:
    """TensorFlow's options, with its defaults and rules. They change a program's speed, never what it does.

    `L1` turns CSE and constant folding on; under `L0` their flags decide. Only `do_function_inlining` inlines, and
    never a `noinline` function. Fusion and vector code do not depend on any of this.
    """

    L1: ClassVar[int] = 0
    L0: ClassVar[int] = -1

    opt_level: int | str = 0
    do_common_subexpression_elimination: bool = False
    do_constant_folding: bool = False
    do_function_inlining: bool = False
    max_folded_constant_in_bytes: int = 0  # 0 means 10 MiB.

    def __post_init__(self) -> None:
        level = {"L0": self.L0, "L1": self.L1}.get(str(self.opt_level), self.opt_level)
        if level not in (self.L0, self.L1):
            raise InvalidArgumentError(f"opt_level must be OptimizerOptions.L0 or .L1, not {self.opt_level!r}")
        if self.max_folded_constant_in_bytes < 0:
            raise InvalidArgumentError("max_folded_constant_in_bytes must not be negative")
        object.__setattr__(self, "opt_level", level)

    @staticmethod
    def of(options: Any) -> "OptimizerOptions":
        """From anything with these fields, such as the message in a `ConfigProto`. None means L1 with inlining."""
        if options is None:
            return OptimizerOptions(do_function_inlining=True)
        if not all(hasattr(options, field.name) for field in fields(OptimizerOptions)):
            raise InvalidArgumentError(f"options must be tflower.OptimizerOptions, not {options!r}")
        return OptimizerOptions(**{field.name: getattr(options, field.name) for field in fields(OptimizerOptions)})

    @property
    def merges(self) -> bool:
        return self.opt_level == self.L1 or self.do_common_subexpression_elimination

    @property
    def folds(self) -> bool:
        return self.opt_level == self.L1 or self.do_constant_folding

    @property
    def folded_bytes(self) -> int:
        return self.max_folded_constant_in_bytes or _DEFAULT_FOLDED_BYTES
