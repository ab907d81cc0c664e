"""Output for people: colour, tables and progress. Rich is slow to import, so only those who use it do."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

SYNTAX = "|".join(
    (
        r"(?P<comment>(?://|;|#\s).*)",
        r'(?P<node>@"(?:[^"\\]|\\.)*"|loc\("[^"]*"\))',
        r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")',
        r"(?P<value>%[\w.]+)",
        r"(?P<type>\b(?:[fiuc]\d+|bf16|bool|string|variant|resource|ptr|float|double)\b(?:\[[^\]]*\])?|tensor<[^>]*>+)",
        r"(?P<op>(?<== )[A-Za-z][\w.]*(?= [^=])|(?<=  )[a-z][\w.]*)",
        r"(?P<keyword>\b(?:func|define|else|do|noinline)\b)",
    )
)
"""It serves for IR text, MLIR and LLVM alike, and is valid in JavaScript too."""

_STYLES = {"comment": "dim", "node": "dim", "string": "green", "value": "blue", "type": "magenta"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_QUIET_SECONDS = 0.5  # A compile that is over by then shows no progress.


def _console(file: TextIO | None = None, colour: bool | None = None) -> Console:
    from rich.console import Console

    width = None if (file or sys.stdout).isatty() else 1 << 12  # A pipe gets whole lines.
    return Console(file=file, force_terminal=colour, width=width, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Text from a model, with what a terminal would obey spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def show_code(parts: Iterable[str], when: str) -> None:
    """`when` to use colour: "always", "never", or "auto" for a terminal."""
    if when == "never" or (when == "auto" and not sys.stdout.isatty()):
        sys.stdout.writelines(parts)
        return
    from rich.text import Text

    console, syntax = _console(colour=True), re.compile(SYNTAX)
    for part in parts:
        is_diff, text = part.startswith("@@"), Text()
        for line in part.splitlines(keepends=True):
            start = len(text)
            if is_diff:
                text.append(line, _DIFF_STYLES.get(line[0]))
                continue
            text.append(line)
            for match in syntax.finditer(line):
                text.stylize(_STYLES.get(match.lastgroup or "", "bold"), start + match.start(), start + match.end())
        console.print(text, end="", soft_wrap=True)


def show_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` is of a column of numbers. A table without rows is left out."""
    from rich.table import Table

    table = Table(box=None, header_style="dim", show_header=any(headings), padding=(0, 0, 0, 2))
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    if table.row_count:
        console = _console()
        with console.capture() as captured:
            console.print(printable(title), style="bold")
            console.print(table, "")
        sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def spell_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:.1f} {' KMG'[power]}iB" if power else f"{count} bytes"


def say(message: str) -> None:
    print(printable(f"tflower: {message}"), file=sys.stderr)


@contextmanager
def progress(activity: str) -> Iterator[Callable[..., None]]:
    """Gives a function to call with each step's name, which can serve as the pipeline's observer.

    On a terminal, the latest step shows once the work has taken a while.
    """
    steps, finished = [""], threading.Event()

    def watch() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        with Progress(*columns, console=_console(sys.stderr), transient=True, redirect_stdout=False) as display:
            task = display.add_task(activity)
            while not finished.wait(0.1):
                display.update(task, description=printable(f"{activity} {steps[-1]}"))

    watcher = threading.Thread(target=watch, daemon=True)
    if sys.stderr.isatty():
        watcher.start()
    try:
        yield lambda step, *details: steps.append(f"({step})")
    finally:
        finished.set()
        if watcher.ident is not None:
            watcher.join()
