"""One HTML page, which needs nothing else, with the graph and the stages side by side."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib import resources

from tflower.tools.views.history import Snapshot
from tflower.tools.views.layout import Box
from tflower.tools.views.terminal import SYNTAX


def to_page(title: str, boxes: Sequence[Box], snapshots: Sequence[Snapshot]) -> str:
    """All that comes from the model is in one JSON value, which the page's script only ever sets as text."""
    data = {
        "title": title,
        "syntax": SYNTAX.replace("(?P<", "(?<"),
        "boxes": [asdict(box) for box in boxes],
        "stages": [snapshot._asdict() for snapshot in snapshots],
    }
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return template.replace("{{data}}", json.dumps(data).replace("<", "\\u003c"))
