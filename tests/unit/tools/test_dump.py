"""`tflower dump`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

from tflower.driver import pipeline

DUMP = "dump net.pbtxt --output y"
HOSTILE = '</script><img src=x onerror="document.title=1">&amp;\\N"]; é'
NAMED = f"""
    func @f(%x: f32[4]) {{
      %a = exp %x @{json.dumps(HOSTILE, ensure_ascii=False)}
      %b = negate %a @"other"
      return %b
    }}"""


@pytest.mark.parametrize("stage", ["graph", "optimized", "core", "fused"])
def test_each_stage_reads_back_and_runs(tflower, stage):
    tflower(f"{DUMP} --stage {stage} -o stage.tfl")
    assert tflower("dump stage.tfl").out == Path("stage.tfl").read_text()
    tflower("run stage.tfl --input x=x.npy -o y.npy")
    assert np.load("y.npy").tolist() == [[15, 18, 21, 24, 27, 18]]


@pytest.mark.parametrize(("stage", "sign"), [("llvm", "define "), ("asm", "tflower_main:"), ("mlir", "dot_general")])
def test_the_later_stages(tflower, stage, sign):
    assert sign in tflower(f"{DUMP} --stage {stage}").out


def test_assembly_for_another_machine(tflower):
    assert re.search(r"fmla\s+v\d+\.4s", tflower(f"{DUMP} --stage asm --target aarch64-linux-gnu").out)


def test_shapes_come_from_the_flag_or_a_value(tflower):
    assert "f32[%n0, 6]" in tflower(f"{DUMP} --stage core").out
    assert "f32[5, 6]" in tflower(f"{DUMP} --stage core --shape x=5,?").out
    assert "f32[1, 6]" in tflower(f"{DUMP} --stage core --input x=x.npy").out
    tflower(f"{DUMP} --stage core -o core.tfl")
    assert "f32[5, 6]" in tflower("dump core.tfl --shape x=5,2").out


def test_a_callback_is_given_a_shape(tflower):
    assert "unknown rank" in tflower("dump net.pbtxt --output z --stage mlir", status=1).err
    text = tflower("dump net.pbtxt --output z --stage mlir --shape x=1,2 --shape py=3").out
    assert re.search(r"custom_call @pyfunc_0.* -> tensor<3xf32>", text)


@pytest.mark.parametrize(
    ("flags", "is_folded"),
    [("", True), ("--no-fold", False), ("--no-cse", True), ("--opt-level L0", False), ("--opt-level L0 --fold", True)],
)
def test_the_optimiser_flags(tflower, flags, is_folded):
    assert ("tf.Neg" not in tflower(f"{DUMP} --stage optimized {flags}").out) == is_folded


def test_after_all_counts_and_times_each_pass(tflower):
    text = tflower(f"{DUMP} --after-all").out
    assert re.search(r"// ===== cse: 4 -> 4 ops, \d+\.\d ms, no change\n// ===== prune", text)
    assert re.search(r"// ===== fuse: \d+ -> \d+ ops, \d+\.\d ms\ntflower 2\n", text)
    assert "constant ... : f32[2, 6]" in text


def test_a_diff_shows_only_what_a_pass_did(tflower):
    changes = tflower(f"{DUMP} --passes fold,prune --diff").out.partition("===== prune")[2]
    assert re.findall(r"^[-+].*", changes, re.MULTILINE) == ['-  %0 = constant ... : f32[2, 6] @"w"']


def test_chosen_passes(tflower):
    assert "tf." not in tflower(f"{DUMP} --passes lower,simplify").out
    assert "there are prune, " in tflower(f"{DUMP} --passes prun", status=1).err
    assert "run 'lower' before" in tflower(f"{DUMP} --passes fuse", status=1).err


def test_a_pass_that_breaks_the_ir_is_named_after_what_led_up_to_it(tflower, monkeypatch):
    monkeypatch.setattr(pipeline, "simplify", lambda module: module.entry.body.ops.reverse())
    _, out, err = tflower(f"{DUMP} --after-all", status=1)
    assert "===== lower" in out
    assert "The pass 'simplify' broke the IR" in err


def test_colour_adds_nothing_else(tflower, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    plain, coloured = tflower(DUMP).out, tflower(f"{DUMP} --color always").out
    assert "\x1b[34m%x" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain


def test_dot(tflower):
    text = tflower(f"{DUMP} --dot").out
    boxes = dict(re.findall(r'(\w+) \[label="([^"\\]*)', text))
    edges = {(boxes[a], boxes[b]) for a, b in re.findall(r"(\w+) -> (\w+)", text)}
    assert {("x:0", "tf.MatMul"), ("tf.Neg", "tf.MatMul"), ("tf.Abs", "y")} <= edges


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_in_graphviz(tflower):
    Path("named.tfl").write_text(NAMED)
    tflower("dump named.tfl --stage fused --dot named.dot")
    drawing = json.loads(subprocess.run(["dot", "-Tjson", "named.dot"], capture_output=True, check=True).stdout)
    assert HOSTILE in [step.get("text") for thing in drawing["objects"] for step in thing.get("_ldraw_", ())]


def test_the_page_holds_the_stages_and_needs_nothing_else(tflower):
    Path("named.tfl").write_text(NAMED)
    page = tflower("dump named.tfl --html").out
    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert [box["node"] for box in data["boxes"]] == ["x", HOSTILE, "other"]
    assert [box["row"] for box in data["boxes"]] == [0, 1, 2]
    assert [stage["name"] for stage in data["stages"]][-1] == "fused"
    assert not re.search(r"<(img|link)|<script src", page)


def test_the_page_shows_a_constant_inside_its_user(tflower):
    page = tflower("dump net.pbtxt --output y --html").out
    boxes = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["boxes"]
    assert [(box["node"], box["sources"], box["constants"]) for box in boxes] == [
        ("x", [], {}),
        ("negated", [], {"w": "f32[2, 6]"}),
        ("dense", [0, 1], {}),
        ("y", [2], {}),
    ]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_a_click_marks_a_nodes_lines_and_panes_close(tflower, tmp_path):
    Path("named.tfl").write_text(NAMED)
    click = """<script>
        document.querySelectorAll("svg g.linked")[1].dispatchEvent(new Event("click"));
        const lines = [...document.querySelectorAll("pre .chosen .op")].map((op) => op.textContent);
        const { view } = panes[0], [fits, narrow] = [view.scrollHeight <= view.clientHeight, view.offsetWidth];
        document.querySelectorAll("h2 > button").forEach((close, position) => position && close.click());
        const found = [document.title, search.value, lines, fits, view.offsetWidth > narrow];
        document.body.textContent = encodeURIComponent(JSON.stringify(found));
    </script>"""
    Path("page.html").write_text(tflower("dump named.tfl --html").out + click)
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    command = ["chromium", "--headless", *quiet, "--disable-component-update", f"--user-data-dir={tmp_path}/profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", (tmp_path / "page.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    title, chosen, ops, fits, has_grown = json.loads(unquote(re.search(r"<body>(.*?)\s*</body>", page, re.DOTALL)[1]))
    assert (title, chosen, set(ops)) == ("named.tfl", HOSTILE, {"exp"})
    assert fits and has_grown
