"""MLIR's tokens. They depend on their place, as `2x3xf32` does, so the parser says what it expects."""

import re
from typing import NoReturn

from tflower.runtime.errors import InvalidArgumentError, OpError

NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
STRING = re.compile(r'"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"')
_SPACE = re.compile(r"(?:\s++|//.*+)*+")
_BRACKET = re.compile(rf"{STRING.pattern}|->|([(\[{{<])|([)\]}}>])")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t"}


def unquote(content: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 16)]) if len(match[1]) == 2 else _ESCAPED.get(match[1], match[1])

    return _ESCAPE.sub(unescape, content.encode("utf-8", "surrogateescape")).decode("utf-8", "surrogateescape")


class Scanner:
    """`position` is always at the start of a token. `origin` names the text in errors."""

    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin = text, origin
        self._counted, self._line = 0, 1
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.position)
        self._counted = self.position
        return self._line

    @property
    def is_done(self) -> bool:
        return self.position >= len(self.text)

    def fail(self, message: str, error: type[OpError] = InvalidArgumentError) -> NoReturn:
        raise error(f"{self.origin}, line {self.line}: {message}")

    def lacks(self, what: str) -> NoReturn:
        found = self.text[self.position : self.position + 30].partition("\n")[0]
        self.fail(f"Expected {what}, but found {repr(found) if found else 'the end'}")

    def sees(self, *symbols: str) -> bool:
        return self.text.startswith(symbols, self.position)

    def accept(self, symbol: str) -> bool:
        if found := self.text.startswith(symbol, self.position):
            self.move_to(self.position + len(symbol))
        return found

    def expect(self, *symbols: str) -> None:
        for symbol in symbols:
            if not self.accept(symbol):
                self.lacks(f"'{symbol}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.move_to(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        return self.match(pattern) or self.lacks(what)

    def name(self, what: str) -> str:
        """A bare word or a string."""
        return unquote(quoted[1]) if (quoted := self.match(STRING)) else self.take(NAME, what)[0]

    def goes_on(self, closing: str) -> bool:
        """For the loop over a list: passes the comma before an item, or else the closing bracket."""
        self.accept(",")
        return not self.accept(closing)

    def skip_brackets(self) -> str:
        """Passes a bracket, its partner and all between them, and returns that."""
        depth = 0
        for bracket in _BRACKET.finditer(self.text, self.position):
            depth += bool(bracket[2]) - bool(bracket[3])
            if depth <= 0:
                skipped = self.text[self.position : bracket.end()]
                self.move_to(bracket.end())
                return skipped
        self.fail("A bracket is never closed")
