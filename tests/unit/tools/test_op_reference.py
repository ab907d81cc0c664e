from pathlib import Path

from tflower.tools.op_reference import page


def test_the_page_of_ops_is_current():
    written = (Path(__file__).parents[3] / "docs" / "ops.md").read_text()
    assert written == page(), "run: python -m tflower.tools.op_reference > docs/ops.md"


def test_only_ops_with_a_gradient_are_bold():
    names = page().replace(",", " ").split()
    assert {"**MatMul**", "**While**", "ArgMax", "StopGradient"} <= set(names)
