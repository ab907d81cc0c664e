"""Device names. They are recorded, and everything runs on the CPU."""

_PARTS = ("job", "replica", "task")


def parse_device(name: str) -> dict[str, str]:
    fields = {}
    for part in filter(None, name.split("/")):
        words = part.split(":")
        if len(words) == 2 and words[0] in _PARTS:
            fields[words[0]] = words[1]
            continue
        if words[0].upper() in ("CPU", "GPU"):
            words = ["device", words[0].upper(), *words[1:]]
        if words[0] != "device" or len(words) not in (2, 3):
            raise ValueError(f"Unknown attribute '{words[0]}' is encountered while parsing the device spec '{name}'")
        fields["type"] = words[1]
        if len(words) == 3 and words[2] != "*":
            fields["index"] = words[2]
    return fields


def merge_devices(outer: str, inner: str) -> str:
    """The canonical name with the fields of `inner`, and those of `outer` that it leaves open."""
    fields = parse_device(outer) | parse_device(inner)
    name = "".join(f"/{part}:{fields[part]}" for part in _PARTS if part in fields)
    return f"{name}/device:{fields['type']}:{fields.get('index', '*')}" if "type" in fields else name
