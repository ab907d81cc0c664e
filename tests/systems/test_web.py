"""The JavaScript module's interface in Node, and the example page in Chromium."""

import json
import os
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from libraries import compile_model, saved_graph
from other_systems import ROOT, execute

import tflower
import tflower.v1 as tf

ODD_NAME = "</script>*/`${x}`\"'\u2028"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Gives the value of an expression, or the code and message of its error."""
    folder = tmp_path_factory.mktemp("web")
    with saved_graph(folder / "m.pb"):
        x, n = tf.placeholder(tf.float32, [None, 2], "x"), tf.placeholder(tf.int64, [], "n")
        (called,) = tf.raw_ops.PyFunc(input=[x], token=ODD_NAME, Tout=[tf.float32], name="call")
        tf.identity(called, "y")
        tf.reduce_sum(tf.cumsum(tf.ones([n], tf.int64)), name="total")
    compile_model(folder / "m.pb", folder / "my net.wasm", "--output", "y", "--output", "total")
    assert "</script>" not in (folder / "my net.mjs").read_text()

    def evaluate(expression, callback="(x) => x"):
        script = f"""
            const {{ load, inputs }} = await import("./my net.mjs");
            const model = await load(undefined, {{ callbacks: {{ {json.dumps(ODD_NAME)}: {callback} }} }});
            const attempt = (work) => {{
                try {{ return work(); }} catch (error) {{ return [error.code, error.message, error.cause?.message]; }}
            }};
            const plain = (_, x) => ArrayBuffer.isView(x) ? Array.from(x, Number) : x;
            console.log(JSON.stringify(attempt(() => {expression}), plain));
        """
        return json.loads(execute("node", "--input-type=module", "-e", script, cwd=folder))

    return evaluate


def test_inputs_are_tensors_typed_arrays_or_plain_values(node):
    forms = "[{data: Float32Array.of(1, 2, 3, 4), shape: [2, 2]}, Float32Array.of(1, 2, 3, 4), [1, 2, 3, 4]]"
    expected = {"y": {"data": [1, 2, 3, 4], "shape": [2, 2]}, "total": {"data": [6], "shape": []}}
    assert node(f"{forms}.map((x) => model.run({{x, 'n:0': 3}}))") == [expected] * 3
    assert {"name": "x:0", "dtype": "float32", "shape": [None, 2]} in node("inputs")


@pytest.mark.parametrize(
    ("feeds", "code", "message"),
    [
        ("{x: [1, 2]}", 3, "'n:0' is not fed"),
        ("{x: [1, 2], n: 1, z: 1}", 3, "no input 'z'"),
        ("{x: [1, 2, 3], n: 1}", 3, r"3 elements, which do not make the shape \[1,2\]"),
        ("{x: [[1, 2]], n: 1}", 3, "flat array"),
        ("{x: new Float64Array(2), n: 1}", 3, "takes a Float32Array, but was given Float64Array"),
        ("{x: {data: [1, 2], shape: [2, 1]}, n: 1}", 3, r"takes shape \[\?, 2\], but axis 1 has size 1"),
        ("{x: [1, 2], n: 0.5}", 3, "takes int64, not fractions"),
        ("{x: [1, 2], n: 2n ** 63n}", 3, "int64 cannot hold"),
        ("{x: [1, 2], n: 2 ** 29 + 1}", 8, "Out of memory"),
    ],
)
def test_a_bad_call_is_refused_and_the_model_goes_on(node, feeds, code, message):
    refusal, total = node(f"[attempt(() => model.run({feeds})), model.run({{x: [], n: 4}})['total'].data]")
    assert refusal[0] == code and re.search(message, refusal[1])
    assert total == [10]


def test_results_outlast_a_growth_of_the_memory(node):
    runs = node("[3, 1e6, 3].map((n) => model.run({x: [n, 1], n}))")
    assert [run["y"]["data"][0] for run in runs] == [3, 1e6, 3]
    assert runs[1]["total"]["data"] == [500_000_500_000]


def test_a_callbacks_exception_is_the_cause_of_the_error(node):
    code, message, cause = node("model.run({x: [], n: 1})", "() => { throw new Error('no'); }")
    assert (code, cause) == (2, "no") and message.endswith("failed [node 'call']")
    assert node("model.run({x: [], n: 1})", "() => model.run({})")[2] == "A callback cannot run its own model"


def test_strings_go_in_as_text_or_bytes_and_come_out_as_bytes(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        text = tf.placeholder(tf.string, [None], "text")
        tf.concat([text[::-1], ["end"]], 0, name="y")
    compile_model(tmp_path / "m.pb", tmp_path / "net.wasm", "--output", "y")
    script = """
        const { y } = (await (await import("./net.mjs")).load()).run({ text: ["é", "", "no", Uint8Array.of(255, 0)] });
        console.log(JSON.stringify(y.data.map((bytes) => [...bytes])));
    """
    printed = execute("node", "--input-type=module", "-e", script, cwd=tmp_path)
    assert list(map(bytes, json.loads(printed))) == [b"\xff\0", b"no", b"", "é".encode(), b"end"]


def test_text_is_split_looked_up_hashed_and_parsed(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        words = tf.string_split(tf.strings.regex_replace(tf.placeholder(tf.string, [None], "text"), ",+", " ")).values
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["Hello", "flow"], [5, 6]), -1)
        tf.tables_initializer()
        ids = tf.as_string(tf.cast(table.lookup(words[:2]), tf.int64) + tf.string_to_hash_bucket_fast(words[:2], 3))
        tf.concat([ids, tf.as_string(tf.string_to_number(words[2:]), scientific=True)], 0, name="y")
    compile_model(tmp_path / "m.pb", tmp_path / "net.wasm", "--output", "y")
    script = """
        const { y } = (await (await import("./net.mjs")).load()).run({ text: ["Hello,,TensorFlow", "125e-32"] });
        console.log(y.data.map((bytes) => new TextDecoder().decode(bytes)).join());
    """
    assert execute("node", "--input-type=module", "-e", script, cwd=tmp_path).strip() == "5,1,1.250000e-30"


def test_functions_take_and_give_denormals_as_zero(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [4], "x")
        tf.concat([tf.log(x[:2]), tf.pow(x[:1], 0.25), tf.exp(x[2:])], 0, name="y")
    compile_model(tmp_path / "m.pb", tmp_path / "net.wasm", "--output", "y")
    script = 'console.log((await (await import("./net.mjs")).load()).run({ x: [1e-42, 1, -95, 0] }).y.data.join())'
    assert execute("node", "--input-type=module", "-e", script, cwd=tmp_path).strip() == "-Infinity,0,0,0,1"


def test_sums_products_and_comparisons_flush_denormals_unless_fast(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [3], "x")
        product = tf.matmul(x[None, :2], [[1e30], [0.0]])[0]
        tf.concat([x[1:2] * x[1:2], x[2:] - 1.5e-38, tf.cast(x[:1] > 0, tf.float32), product, x[:1]], 0, name="y")
    script = """
        const { y } = (await (await import("./net.mjs")).load()).run({ x: [1e-42, 1e-20, 2e-38] });
        console.log([...y.data].map((value) => Number(value != 0)).join(""));
    """
    for precision, is_not_zero in (("exact", "00001"), ("fast", "11111")):
        compile_model(tmp_path / "m.pb", tmp_path / "net.wasm", "--output", "y", "--precision", precision)
        assert execute("node", "--input-type=module", "-e", script, cwd=tmp_path).strip() == is_not_zero


HOLD_UNTIL_DONE = """
<img src="hold" hidden>
<script>
  new MutationObserver(() => fetch("done")).observe(document.querySelector("#summary"), { childList: true });
</script>
"""
"""Chromium prints a page once it has loaded. This image keeps it loading until the summary is written."""


def test_the_example_page_runs_in_chromium(tmp_path):
    is_done = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/done":
                is_done.set()
            elif self.path == "/hold":
                is_done.wait(60)
            super().do_GET()

    (tmp_path / "index.html").write_bytes((ROOT / "examples/web/index.html").read_bytes() + HOLD_UNTIL_DONE.encode())
    compile_model(model := ROOT / "examples/spirals.pb", tmp_path / "spirals.wasm", "--output", "probabilities")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
        flags += " --disable-component-update --dump-dom"
        flags += " --no-sandbox" * (os.geteuid() == 0)
        address = f"http://127.0.0.1:{server.server_port}/"
        page = execute("chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", address, timeout=120)
        server.shutdown()
    steps = (np.arange(300, dtype=np.float32) + 0.5) / 150 - 1
    points = np.stack(np.meshgrid(steps, -steps), -1).reshape(-1, 2)
    share = np.mean(tflower.load(model, outputs=["probabilities"])(points)[:, 1] > 0.5)
    assert float(re.search(r"90,000 points: ([\d.]+)%", page)[1]) == pytest.approx(100 * share, abs=0.1)
