"""C programs against compiled libraries."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from libraries import compile_model, needs, on_x86, run_c, saved_graph, saved_text, succeed

import tflower.v1 as tf
from tflower.runtime import load_library
from tflower.tools.main import main

pytestmark = needs("cc", "ar")

WEIGHTS = np.random.default_rng(0).normal(size=(24, 40)).astype(np.float32)
DENSE = r"""
static float x[600 * 24];
static tflower_tensor run_dense(dense_context *context, int64_t rows) {
    tflower_tensor in = {x, SHAPE(rows, 24), 2, TFLOWER_FLOAT32}, out;
    for (int i = 0; i < rows * 24; i++) x[i] = i % 7 * 0.125f - 0.375f;
    CHECK(dense_run(context, &in, &out) == 0);
    CHECK(out.rank == 2 && out.shape[0] == rows && out.shape[1] == 40 && out.dtype == TFLOWER_FLOAT32);
    return out;
}
"""
BATCHES = r"""
    dense_context *context = dense_create(3);
    int64_t batches[] = {1, 0, 600, 5};
    for (int b = 0; b < 4; b++) {
        tflower_tensor out = run_dense(context, batches[b]);
        for (int i = 0; i < batches[b] * 40; i++) printf("%.9g\n", FLOATS(out)[i]);
    }
    dense_destroy(context);
"""


def assert_batches(printed):
    rows = np.concatenate([(np.arange(n * 24) % 7 * 0.125 - 0.375).reshape(n, 24) for n in (1, 0, 600, 5)])
    np.testing.assert_allclose(np.array(printed.split(), float), np.tanh(rows @ WEIGHTS).ravel(), atol=2e-6)


@pytest.fixture(scope="module")
def dense_model(tmp_path_factory):
    with saved_graph(path := tmp_path_factory.mktemp("dense") / "dense.pb"):
        tf.tanh(tf.matmul(tf.placeholder(tf.float32, [None, 24], "x"), WEIGHTS), name="y")
    return path


@pytest.fixture(scope="module")
def dense(dense_model):
    return compile_model(dense_model, dense_model.with_suffix(".so"))


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """The flags that compile a step which fits `w`, from 1, and calls out for its targets."""
    folder = tmp_path_factory.mktemp("training")
    with saved_graph(folder / "step.pb"), tf.Session() as session:
        x, w = tf.placeholder(tf.float32, [None], "x"), tf.Variable(1.0, name="w")
        (wanted,) = tf.raw_ops.PyFunc(input=[x], token="wanted", Tout=[tf.float32], name="wanted")
        wanted.set_shape([None])
        loss = tf.reduce_mean(tf.square(w * x - wanted), name="loss")
        tf.train.GradientDescentOptimizer(0.1).minimize(loss, name="train")
        session.run(w.initializer)
        tf.train.Saver().save(session, str(folder / "start"))
    return folder / "step.pb", ["--checkpoint", folder / "start", "--output", "loss", "--run", "train"]


TRIPLE = r"""
static int triple(void *user, const tflower_tensor *in, int in_count, tflower_tensor *out, int out_count) {
    static float wanted[8];
    CHECK(in_count == 1 && out_count == 1 && in->rank == 1 && in->dtype == TFLOWER_FLOAT32);
    for (int i = 0; i < in->shape[0]; i++) wanted[i] = 3 * FLOATS(*in)[i];
    *out = (tflower_tensor){wanted, in->shape, 1, TFLOWER_FLOAT32};
    return *(int *)user;
}
"""
TRAIN = r"""
    float data[] = {1, 2};
    int status = 0;
    tflower_tensor in = {data, SHAPE(2), 1, TFLOWER_FLOAT32}, loss;
    step_context *first = step_create(2), *second = step_create(1);
    CHECK(step_run(first, &in, &loss) == 5);
    puts(step_error(first));
    CHECK(step_bind(first, "wantde", triple, &status) == 5);
    puts(step_error(first));
    CHECK(step_bind(first, NULL, triple, NULL) == 3 && step_bind(first, "wanted", NULL, NULL) == 3);
    CHECK(step_bind(first, "wanted", triple, &status) == 0 && step_bind(second, "wanted", triple, &status) == 0);
    for (float expected = 10; expected > 0.01f; expected /= 4)
        CHECK(step_run(first, &in, &loss) == 0 && loss.rank == 0 && fabsf(*FLOATS(loss) / expected - 1) < 1e-4f);
    CHECK(step_run(second, &in, &loss) == 0 && *FLOATS(loss) == 10);
    status = 11;
    CHECK(step_run(second, &in, &loss) == 11);
    puts(step_error(second));
    status = -1;
    CHECK(step_run(second, &in, &loss) == 2);
    step_destroy(first);
    step_destroy(second);
"""
TRAINED = """\
No function is bound to 'wanted' [node 'wanted']
There is no callback 'wantde'. The library has 'wanted'
The callback 'wanted' failed [node 'wanted']
"""


def test_a_dynamic_batch_runs_on_threads(dense):
    assert_batches(run_c(BATCHES, dense, before=DENSE))


def test_each_context_trains_its_own_variables_through_a_c_callback(training, tmp_path):
    model, flags = training
    assert run_c(TRAIN, compile_model(model, tmp_path / "step.a", *flags), before=TRIPLE) == TRAINED


@needs("valgrind")
def test_two_models_link_into_one_program_that_is_clean_under_valgrind(dense_model, training, tmp_path):
    model, flags = training
    step = compile_model(model, tmp_path / "step.a", *flags, "--cpu", "generic")
    dense = compile_model(dense_model, tmp_path / "dense.o", "--cpu", "generic")
    valgrind = "valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=all --fair-sched=try"
    printed = run_c(TRAIN + BATCHES, step, dense, before=TRIPLE + DENSE, under=valgrind.split())
    assert printed.startswith(TRAINED)
    assert_batches(printed.removeprefix(TRAINED))


def test_a_wrong_input_gives_a_status_and_a_message(dense):
    printed = run_c(
        r"""
        dense_context *context = dense_create(0);
        tflower_tensor out, wrong[] = {
            {x, SHAPE(2, 24), 2, TFLOWER_INT32},
            {x, SHAPE(2, 24), 2, -7},
            {x, SHAPE(24), 1, TFLOWER_FLOAT32},
            {x, SHAPE(2, 25), 2, TFLOWER_FLOAT32},
            {x, SHAPE(-1, 24), 2, TFLOWER_FLOAT32},
            {x, SHAPE(INT64_MAX, 24), 2, TFLOWER_FLOAT32},
            {x, NULL, 2, TFLOWER_FLOAT32},
            {NULL, SHAPE(2, 24), 2, TFLOWER_FLOAT32},
        }, empty = {NULL, SHAPE(0, 24), 2, TFLOWER_FLOAT32};
        for (int i = 0; i < 10; i++) {
            CHECK(dense_run(context, i < 8 ? &wrong[i] : i == 8 ? NULL : &empty, i == 9 ? NULL : &out) == 3);
            puts(dense_error(context));
        }
        CHECK(dense_run(NULL, &empty, &out) == 3 && dense_run(context, &empty, &out) == 0);
        puts(dense_error(NULL));
        run_dense(context, 2);
        CHECK(*dense_error(context) == 0);
        dense_destroy(context);
        dense_destroy(NULL);
        """,
        dense,
        before=DENSE,
    )
    assert printed.splitlines() == [
        "The input 'x:0' takes float32 (1), but was fed dtype int32 (3)",
        "The input 'x:0' takes float32 (1), but was fed dtype unknown (-7)",
        "The input 'x:0' takes shape [?, 24], but was fed rank 1",
        "The input 'x:0' takes shape [?, 24], but axis 1 has size 25",
        "The input 'x:0' takes shape [?, 24], but axis 0 has size -1",
        "The input 'x:0' has a shape too large for any memory",
        "The input 'x:0' has a null shape",
        "The input 'x:0' has null data",
        "The array of inputs is null",
        "The array of outputs is null",
        "The context is null",
    ]


def test_tied_sizes_must_agree_and_outputs_may_be_the_next_inputs(tmp_path):
    text = "func @main(%a: f32[%n], %b: f32[%n]) {\n %sum = add %a, %b : f32[%n]\n return %sum, %a\n}"
    library = compile_model(saved_text(tmp_path / "m.tfl", text), tmp_path / "fibonacci.o")
    body = r"""
        fibonacci_context *context = fibonacci_create(1);
        float ones[] = {1, 1, 1};
        tflower_tensor pair[] = {{ones, SHAPE(3), 1, TFLOWER_FLOAT32}, {ones, SHAPE(2), 1, TFLOWER_FLOAT32}};
        CHECK(fibonacci_run(context, pair, pair) == 3);
        puts(fibonacci_error(context));
        pair[1] = pair[0];
        for (int i = 0; i < 8; i++) {
            CHECK(fibonacci_run(context, pair, pair) == 0);
            ones[2] = 1000;
        }
        CHECK(pair[0].shape[0] == 3 && FLOATS(pair[0])[2] == 55 && FLOATS(pair[1])[2] == 34);
    """
    assert run_c(body, library) == "The input 'b' has size 2 on axis 0, which must equal the 3 on axis 0 of 'a'\n"


def test_a_loop_gives_a_shape_that_depends_on_data_and_a_failed_assertion_names_its_node(tmp_path, capsys):
    with saved_graph(tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [None], "x")
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x > 0), [x], name="positive")]):
            doubled = tf.while_loop(lambda y: tf.reduce_max(y) < 100, lambda y: y * 2, [x + 0])
        tf.identity(tf.boolean_mask(doubled, doubled > 50), "y")
    body = r"""
        net_context *context = net_create(1);
        float x[] = {1, 5, 3};
        tflower_tensor in = {x, SHAPE(3), 1, TFLOWER_FLOAT32}, out;
        CHECK(net_run(context, &in, &out) == 0 && out.shape[0] == 2 && FLOATS(out)[0] == 160 && FLOATS(out)[1] == 96);
        x[0] = -1;
        CHECK(net_run(context, &in, &out) == 3);
        puts(net_error(context));
    """
    printed = run_c(body, compile_model(tmp_path / "m.pb", tmp_path / "net.so", "--output", "y"))
    assert re.fullmatch(r"assertion failed: .* \[node 'positive.*'\]\n", printed)
    assert capsys.readouterr().err == ""


def test_strings_pass_through_inputs_callbacks_variables_and_outputs(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        words = tf.placeholder(tf.string, [2], "words")
        (echoed,) = tf.raw_ops.PyFunc(input=[words[::-1]], token="echo", Tout=[tf.string])
        latest = tf.raw_ops.VariableV2(dtype=tf.string, shape=[2])
        tf.concat([tf.assign(latest, tf.ensure_shape(echoed, [2])), [b"constant"]], 0, name="y")
    echo = """
        static int echo(void *user, const tflower_tensor *in, int n, tflower_tensor *out, int m) {
            (void)user, (void)n, (void)m;
            out[0] = in[0];
            return 0;
        }
    """
    body = r"""
        net_context *context = net_create(1);
        char first[] = "one";
        tflower_string words[] = {{first, 3}, {"tw\0o", 4}}, *got;
        int64_t shape[] = {2};
        tflower_tensor in = {words, shape, 1, TFLOWER_STRING}, out;
        CHECK(net_bind(context, "echo", echo, NULL) == 0 && net_run(context, &in, &out) == 0);
        first[0] = 'X';
        got = (tflower_string *)out.data;
        CHECK(out.dtype == TFLOWER_STRING && out.shape[0] == 3 && got[0].size == 4 && got[0].data[3] == 'o');
        printf("%.*s %.*s\n", (int)got[1].size, got[1].data, (int)got[2].size, got[2].data);
        words[1].size = -1;
        CHECK(net_run(context, &in, &out) == 3);
        puts(net_error(context));
        net_destroy(context);
    """
    library = compile_model(tmp_path / "m.pb", tmp_path / "net.so", "--output", "y")
    printed = run_c(body, library, before=echo).splitlines()
    assert printed == ["one constant", "The input 'words:0' has a string with null data, or with an impossible size"]
    assert load_library(library, {"echo": np.copy})(["a", b"b\0"]).tolist() == [b"b\0", b"a", b"constant"]


def test_host_ops_are_refused_unless_asked_for(tmp_path, capsys):
    with saved_graph(tmp_path / "m.pb"):
        tf.read_file(tf.placeholder(tf.string, [], "x"), name="y")
    assert main(["compile", str(tmp_path / "m.pb"), "-o", str(tmp_path / "net.so"), "--output", "y"]) != 0
    assert re.search(r"ReadFile \(as in 'y'\).*--host-ops", capsys.readouterr().err, re.DOTALL)
    assert not (tmp_path / "net.so").exists()
    library = compile_model(tmp_path / "m.pb", tmp_path / "net.so", "--output", "y", "--host-ops")
    assert re.search("warning: The model has host ops.*ReadFile", capsys.readouterr().err)
    body = r"""
        net_context *context = net_create(1);
        tflower_string x = {"name", 4};
        tflower_tensor in = {&x, NULL, 0, TFLOWER_STRING}, out;
        CHECK(net_run(context, &in, &out) == 5);
        puts(net_error(context));
    """
    assert re.match("No function is bound to 'host:ReadFile'", run_c(body, library))
    assert load_library(library)(str(tmp_path / "m.pb")).item() == (tmp_path / "m.pb").read_bytes()


def test_a_vocabulary_lies_in_the_library(tmp_path):
    vocabulary = saved_text(tmp_path / "words.txt", "to\nbe\n")
    with saved_graph(tmp_path / "m.pb"):
        entries = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        words = tf.string_split(tf.placeholder(tf.string, [1], "x")).values
        tf.identity(tf.lookup.StaticHashTable(entries, -1).lookup(words), "y")
        tf.tables_initializer()
    library = compile_model(tmp_path / "m.pb", tmp_path / "net.so", "--output", "y")
    vocabulary.unlink()
    body = r"""
        tflower_tensor in = {&(tflower_string){"be or to", 8}, SHAPE(1), 1, TFLOWER_STRING}, out;
        CHECK(net_run(net_create(1), &in, &out) == 0);
        for (int i = 0; i < out.shape[0]; i++) printf("%d ", (int)((int64_t *)out.data)[i]);
    """
    assert run_c(body, library) == "1 -1 0 "


def test_a_context_survives_fork(dense):
    body = r"""
        dense_context *used = dense_create(3), *idle = dense_create(3);
        float expected = FLOATS(run_dense(used, 600))[23999];
        run_dense(idle, 600);
        int status;
        pid_t child = fork();
        alarm(60);
        CHECK(FLOATS(run_dense(used, 600))[23999] == expected);
        dense_destroy(used);
        dense_destroy(idle);
        CHECK(child == 0 || (wait(&status) == child && status == 0));
        puts("done");
    """
    assert run_c(body, dense, before=DENSE) == "done\ndone\n"


@needs("c++")
def test_names_stay_text_in_a_header_that_cpp_takes(tmp_path):
    name = r"*/ #error /* %s%n ??/\n\\"
    text = f'func @main(%x "{name}": f32[2]) -> ("{name}é") {{\n %y = negate %x : f32[2]\n return %y\n}}'
    library = compile_model(saved_text(tmp_path / "m.tfl", text), tmp_path / "2-signs.o")
    body = r"""
        model_2_signs_context *context = model_2_signs_create(1);
        tflower_tensor in{nullptr, nullptr, 1, TFLOWER_FLOAT32}, out[model_2_signs_output_count];
        CHECK(model_2_signs_run(context, &in, out) == 3);
        puts(model_2_signs_error(context));
    """
    printed = run_c(body, library, compiler="c++", flags=["-std=c++11", "-pedantic"])
    assert printed == "The input '*/ #error /* %s%n ??/\n\\' has a null shape\n"


def on_aarch64(processor):
    libc = Path(succeed("aarch64-linux-gnu-gcc", "-print-file-name=libc.so.6").strip()).resolve()
    return ["qemu-aarch64", "-L", libc.parent.parent, "-cpu", processor]


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_aarch64(dense_model, training, tmp_path):
    model, flags = training
    step = compile_model(model, tmp_path / "step.a", *flags, "--target", "aarch64-linux-gnu", "--cpu", "neoverse-n1")
    dense = compile_model(dense_model, tmp_path / "dense.so", "--target", "aarch64-linux-gnu")
    printed = run_c(
        TRAIN + BATCHES, step, dense, before=TRIPLE + DENSE, compiler="aarch64-linux-gnu-gcc", under=on_aarch64("max")
    )
    assert printed.startswith(TRAINED)
    assert_batches(printed.removeprefix(TRAINED))
    printed = run_c(
        "puts(step_error(step_create(1)));", step, compiler="aarch64-linux-gnu-gcc", under=on_aarch64("cortex-a53")
    )
    assert printed.startswith("The library needs lse, which this processor lacks")


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_int8_uses_the_dot_products_of_aarch64(tmp_path):
    weights = np.random.default_rng(0).integers(-126, 127, (24, 200)).astype(np.float32)
    weights[0] = 127  # So the levels are the weights, and below they are the inputs too.
    with saved_graph(model := tmp_path / "wide.pb"):
        tf.matmul(tf.placeholder(tf.float32, [7, 24], "x"), weights, name="y")
    flags = "--target", "aarch64-linux-gnu", "--cpu", "neoverse-n1", "--precision", "int8"
    body = r"""
        static float x[7 * 24];
        for (int i = 0; i < 7 * 24; i++) x[i] = i % 24 == 0 ? -54 : i % 24 == 1 ? 200 : i;
        tflower_tensor in = {x, SHAPE(7, 24), 2, TFLOWER_FLOAT32}, out;
        CHECK(wide_run(wide_create(1), &in, &out) == 0);
        for (int i = 0; i < 7 * 200; i++) printf("%.9g\n", FLOATS(out)[i]);
    """
    library = compile_model(model, tmp_path / "wide.so", *flags)
    printed = run_c(body, library, compiler="aarch64-linux-gnu-gcc", under=on_aarch64("max"))
    x = np.arange(7 * 24).reshape(7, 24)
    x[:, :2] = -54, 200
    assert np.array_equal(np.array(printed.split(), float), (x @ weights).ravel())


@on_x86
@needs("qemu-x86_64")
@pytest.mark.parametrize(
    ("level", "enough", "older", "lacking"),
    [
        ("x86-64", "qemu64", None, None),
        ("x86-64-v2", "Nehalem", "core2duo", "sse4.1"),
        ("x86-64-v3", "max", "Nehalem", "movbe"),
        ("x86-64-v3", None, "max,-xsave", "avx"),
        ("x86-64-v4", None, "Haswell", "avx512f"),
    ],
)
def test_each_level_runs_on_its_processor_and_reports_an_older_one(
    dense_model, tmp_path, level, enough, older, lacking
):
    library = compile_model(dense_model, tmp_path / "dense.so", "--cpu", level)
    if enough:
        assert_batches(run_c(BATCHES, library, before=DENSE, under=["qemu-x86_64", "-cpu", enough]))
    body = r"""
        dense_context *context = dense_create(0);
        CHECK(dense_run(context, NULL, NULL) == 9 && dense_bind(context, "f", NULL, NULL) == 9);
        puts(dense_error(context));
        dense_destroy(context);
    """
    if older:
        printed = run_c(body, library, under=["qemu-x86_64", "-cpu", older])
        assert printed.startswith(f"The library needs {lacking}, which this processor lacks")


def test_the_example_in_the_manual_prints_what_it_says(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/c-interface.md").read_text()
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL)))
    saved_text(tmp_path / "make_model.py", blocks["python"])
    saved_text(tmp_path / "main.c", blocks["c"])
    commands = f'python() {{ "{sys.executable}" "$@"; }}\ntflower() {{ python -m tflower.tools "$@"; }}\n{blocks["sh"]}'
    assert succeed("sh", "-ec", commands, cwd=tmp_path) == blocks["text"]
