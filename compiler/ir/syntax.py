"""IR text to a syntax tree, or to an error that says where the text goes wrong and what would be right."""

from __future__ import annotations

import functools
import re
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeAlias

from tflower.compiler.ir.printer import VERSION
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError

if TYPE_CHECKING:
    from lark import Lark

Node: TypeAlias = Any
"""One of Lark's trees or tokens, as grammar.lark shapes it."""

_VERSION_LINE = re.compile(r"(?:\s|//[^\n]*\n)*+tflower[ \t]+([0-9]{1,9})\b")
_EXCERPT = 100
_TERMINALS = {
    "$END": "the end of the text",
    "_NL": "the end of the line",
    "_ELSE": "'else'",
    "_DO": "'do'",
    "NAME": "a name",
    "VALUE": "a %value",
    "NUMBER": "a number",
    "STRING": "a string",
    "SYMBOL": "an @name",
    **dict.fromkeys(("BYTES", "BASE64", "PLACEHOLDER", "ELIDED", "SPACE"), ""),  # Too rare to suggest.
}


class Source:
    """A text, and the name that messages call it by."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self.name = name

    def locate(self, message: str, position: int) -> str:
        """`message` with the line and column of a position, and the text around it."""
        start, end = self.text.rfind("\n", 0, position) + 1, (self.text + "\n").find("\n", position)
        line, column = self.text.count("\n", 0, start) + 1, position - start + 1
        start = max(start, position - _EXCERPT)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : min(end, position + _EXCERPT)])
        return f"{self.name}:{line}:{column}: {message}\n  {excerpt}\n  {' ' * (position - start)}^"

    def parse(self) -> Node:
        from lark import UnexpectedInput

        # A newer format may not fit this grammar, so its version is looked at first.
        if (stated := _VERSION_LINE.match(self.text)) and int(stated[1]) > VERSION:
            message = f"The text has format version {stated[1]}, and this tflower reads up to {VERSION}: upgrade it"
            raise UnimplementedError(self.locate(message, stated.start(1)))
        try:
            return _parser().parse(self.text)
        except UnexpectedInput as error:
            raise InvalidArgumentError(self._explain(error)) from None

    def _explain(self, error: Any) -> str:
        token = getattr(error, "token", None)
        position = len(self.text.rstrip()) if token is not None and token.type == "$END" else error.pos_in_stream
        if token is None:
            found = "a string that does not end" if error.char == '"' else repr(error.char)
        elif token.type in ("$END", "_NL"):
            found = _TERMINALS[token.type]
        else:
            found = repr(token.strip()[:20])
        *others, last = sorted(filter(None, map(_describe, error.interactive_parser.accepts())))
        return self.locate(f"Expected {', '.join(others)}{' or ' * bool(others)}{last}, but found {found}", position)


def _describe(terminal: str) -> str:
    return _TERMINALS[terminal] if terminal in _TERMINALS else repr(_parser().get_terminal(terminal).pattern.value)


@functools.cache
def _parser() -> Lark:
    """Lark takes a while to import and to build its tables, and most runs never read text."""
    from lark import Lark

    return Lark(resources.files(__package__).joinpath("grammar.lark").read_text(), parser="lalr")
