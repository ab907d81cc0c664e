"""What of a program C can reach, and what needs Python. The interface, its header and `compile` all ask."""

from collections import defaultdict
from collections.abc import Sequence

from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.native.callbacks import HOST_PREFIX
from tflower.runtime.native.program import CallbackSite, Description, Part, Port

OPTIONAL_TOKEN = f"{HOST_PREFIX}Assert"
"""It only words a message, and a native check with the same failure follows it."""


def sites_by_token(parts: Sequence[Part]) -> dict[str, list[tuple[Part, CallbackSite]]]:
    sites = defaultdict(list)
    for part in parts:
        for site in part.description.callbacks:
            sites[site.token].append((part, site))
    return dict(sites)


def host_ops(parts: Sequence[Part]) -> list[str]:
    """The tokens of those without which the library does not run."""
    return [token for token in sites_by_token(parts) if token.startswith(HOST_PREFIX) and token != OPTIONAL_TOKEN]


def is_object(dtype: DType) -> bool:
    return dtype.kind == "O" and dtype is not dtypes.string


def object_ports(description: Description) -> list[str]:
    return [port.name for port in (*description.inputs, *description.outputs) if is_object(port.dtype)]


def is_bindable(site: CallbackSite) -> bool:
    """C cannot read or make the host's objects, but it may ignore a host op that gives nothing, such as Print."""
    if site.token.startswith(HOST_PREFIX) and not site.results:
        return True
    return not any(map(is_object, (*site.operands, *site.results)))


def shape_text(port: Port) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in port.shape or ())}]"
