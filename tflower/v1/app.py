"""`tf.app`: a program's command-line flags and its `main`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NoReturn

__all__ = ["flags", "run"]


class FlagValues:
    """Reading a flag parses the command line, if nothing has yet. A value that the program assigns wins."""

    def __init__(self) -> None:
        self._parser = argparse.ArgumentParser(allow_abbrev=False)
        self._given: list[str] | None = None
        self._switches: set[str] = set()  # Booleans, which never take the next argument for their value.

    def __call__(self, argv: Sequence[str]) -> list[str]:
        """Parse `argv`, and return the program's name with the arguments that are no flags."""
        self._given = list(argv[1:])
        return [*argv[:1], *self._parse()[1]]

    def _parse(self) -> tuple[argparse.Namespace, list[str]]:
        given = sys.argv[1:] if self._given is None else self._given
        return self._parser.parse_known_args([f"{word}=true" if word in self._switches else word for word in given])

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: vars(self).get(name, value) for name, value in vars(self._parse()[0]).items()}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (values := self.flag_values_dict()):
            raise AttributeError(f"There is no flag '{name}'")
        return values[name]


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "t", "1")


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item]


class Flags:
    """`tf.flags`."""

    def __init__(self) -> None:
        self.FLAGS = FlagValues()
        self._actions: dict[str, argparse.Action] = {}

    def _define(
        self, parse: Callable[[str], Any], name: str, default: Any, help: str | None = None, **more: Any
    ) -> None:
        text = (help or "").replace("%", "%%")
        parser = self.FLAGS._parser
        self._actions[name] = parser.add_argument(
            f"--{name}", dest=name, type=parse, default=default, help=text, **more
        )

    DEFINE_string = partialmethod(_define, str)
    DEFINE_integer = partialmethod(_define, int)
    DEFINE_float = partialmethod(_define, float)
    DEFINE_list = partialmethod(_define, _list)

    def DEFINE_enum(self, name: str, default: Any, enum_values: Sequence[str], help: str | None = None) -> None:
        self._define(str, name, default, help, choices=enum_values)

    def DEFINE_boolean(self, name: str, default: Any, help: str | None = None) -> None:
        self._define(_boolean, name, default, help)
        self.FLAGS._switches.add(f"--{name}")
        self.FLAGS._parser.add_argument(f"--no{name}", dest=name, action="store_false", help=argparse.SUPPRESS)

    DEFINE_bool = DEFINE_boolean

    def mark_flag_as_required(self, flag_name: str) -> None:
        if flag_name not in self._actions:
            raise KeyError(f"There is no flag '{flag_name}'")
        self._actions[flag_name].required = True


flags = Flags()


def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> NoReturn:
    """Parse the flags, call `main` or the program's function of that name, and exit with what it returns."""
    sys.exit((main or sys.modules["__main__"].main)(flags.FLAGS(argv or sys.argv)))
