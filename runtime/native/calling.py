"""Objects that are called with no Python between the caller and native code."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tflower.runtime.dtypes import Array
from tflower.runtime.native.feeds import in_order


class Switched:
    """`__call__` is a slot, so it can hold a native entry itself, and each object its own."""

    __slots__ = ("__call__", "__dict__", "__weakref__")
    if TYPE_CHECKING:

        def __call__(self, *values: Any) -> Any: ...

    def _switch_to(self, function: Callable[..., Any]) -> None:
        setattr(self, "__call__", function)  # noqa: B010


class Named(Switched):
    """A call takes the `inputs` in order, and gives the one output, or a tuple of them all."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def run(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """The results, keyed as `outputs` are, for the feeds, keyed as `inputs` are."""
        results = self(*in_order({} if feeds is None else feeds, self.inputs))
        return dict(zip(self.outputs, (results,) if len(self.outputs) == 1 else results))
