"""Hyperparameters: typed values that a string or JSON can override."""

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

_SETTING = re.compile(
    r"\s*(?P<name>[a-zA-Z][\w.]*)(\[\s*(?P<index>\d+)\s*\])?\s*=\s*(\[(?P<list>[^\]]*)\]|(?P<value>[^,\[]*))($|,\s*)"
)


def _conformed(name: str, kind: type, value: Any) -> Any:
    """`value` as a `kind`, if that loses nothing."""
    if kind is type(None):
        return value
    families = (str | bytes, bool, numbers.Integral, numbers.Number)
    is_same = not any(issubclass(kind, family) and not isinstance(value, family) for family in families)
    if not is_same or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"Could not cast hparam '{name}' of type '{kind.__name__}' from value {value!r}")
    return value if isinstance(value, kind) else kind(value)


def _parsed(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return text.lower() == "true" if text in ("true", "True", "false", "False") else bool(int(text))
        return kind(text)
    except (TypeError, ValueError):
        raise ValueError(f"Could not parse hparam '{name}' of type '{kind.__name__}' with value '{text}'") from None


def _settings(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        if not (match := _SETTING.match(text, position)):
            raise ValueError(f"Malformed hyperparameter value: {text[position:]}")
        yield match
        position = match.end()


class HParams:
    """Each hyperparameter is an attribute. Its first value fixes its type, and whether it is a list."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("tflower has no HParamDef message: use `parse_json`")
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"Must {'' if is_list else 'not '}pass a list for the hyperparameter {name}")
        setattr(self, name, [_conformed(name, kind, x) for x in value] if is_list else _conformed(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> Self:
        """Override from text such as `rate=0.1,sizes=[1,2],steps[0]=3`."""
        changes: dict[str, Any] = {}
        seen: set[tuple[str, str | None]] = set()
        for match in _settings(values):
            name, index = match["name"], match["index"]
            if name not in self._hparam_types:
                raise ValueError(f"Unknown hyperparameter type for {name}")
            if (name, index) in seen or (name, None) in seen or (index is None and name in changes):
                raise ValueError(f"Multiple assignments to variable '{name}' in {values}")
            seen.add((name, index))
            kind, is_list = self._hparam_types[name]
            if index is not None:
                items = changes.setdefault(name, list(getattr(self, name)) if is_list else [])
                if match["list"] is not None or int(index) >= len(items):
                    raise ValueError(f"Cannot assign to {name}[{index}] in {values}")
                items[int(index)] = _parsed(name, kind, match["value"])
            elif match["list"] is not None:
                changes[name] = [_parsed(name, kind, text) for text in re.split("[ ,]", match["list"]) if text]
            else:
                changes[name] = _parsed(name, kind, match["value"])
        return self.override_from_dict(changes)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse_json(self, values_json: str) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
