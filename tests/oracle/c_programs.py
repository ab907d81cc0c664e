"""Runs SavedModels that take text from C programs with no Python: `python tests/oracle/c_programs.py [CASE ...]`.

A case is a folder with a model, `case.json`, `inputs.npz` and `expected.npz`. One more, a Keras classifier with a
TextVectorization layer, is made by the TensorFlow of TFLOWER_ORACLE_PYTHON, and runs under valgrind.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SIDES = ("feeds", "inputs.npz"), ("fetches", "expected.npz")
VALGRIND = "valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=all --fair-sched=try"
PRINTER = r"""
static void print(tflower_tensor x, size_t size) {
    size_t count = 1;
    for (int i = 0; i < x.rank; i++) { printf("%ld ", (long)x.shape[i]); count *= x.shape[i]; }
    printf(":");
    for (size_t i = 0; i < count; i++) {
        tflower_string item = size ? (tflower_string){(char *)x.data + i * size, size} : ((tflower_string *)x.data)[i];
        for (int64_t j = 0; j < item.size; j++) printf("%02x", (unsigned char)item.data[j]);
        printf(",");
    }
    puts("");
}
"""


def make_classifier(folder):
    """This runs under TensorFlow."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    words = keras.layers.TextVectorization(ngrams=2, output_sequence_length=12)
    words.adapt(["The film was good.", "A dull, dull film!", "Très bien: not the worst"])
    layers = [words, keras.layers.Embedding(words.vocabulary_size(), 4), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((), dtype="string"), *layers, keras.layers.Dense(3, "softmax")])
    model.export(folder / "model", verbose=False)
    texts = np.array([b"the FILM was dull?", b"", "très bien, the good film".encode()])
    signature = tf.saved_model.load(folder / "model").signatures["serving_default"]
    (feed,), ((fetch, expected),) = signature.structured_input_signature[1], signature(tf.constant(texts)).items()
    np.savez(folder / "inputs.npz", x=texts)
    np.savez(folder / "expected.npz", y=expected.numpy())
    case = {"model": "model", "signature": "serving_default", "feeds": {feed: "x"}, "fetches": {fetch: "y"}}
    (folder / "case.json").write_text(json.dumps({**case, "rtol": 1e-4, "atol": 1e-5}))


def literal(data):
    return '"' + "".join(f"\\{code:03o}" for code in data) + '"'


def tensor(x):
    if x.dtype.kind == "S":
        items = ", ".join(f"{{{literal(item)}, {len(item)}}}" for item in x.flat)
        data, dtype = f"(tflower_string[]){{{items}}}", "STRING"
    else:
        data, dtype = f"&(union {{ char bytes[{x.nbytes + 1}]; double x; }}){{{literal(x.tobytes())}}}", x.dtype.name
    return f"{{{data}, (int64_t[]){{{', '.join(map(str, (*x.shape, 0)))}}}, {x.ndim}, TFLOWER_{dtype.upper()}}}"


def check(folder, scratch, under=()):
    from libraries import compile_model, run_c

    case = json.loads((folder / "case.json").read_text())
    inputs, expected = ([np.load(folder / file)[key] for key in case[side].values()] for side, file in SIDES)
    flags = [f"--signature={case['signature']}", *(f"--output={name}" for name in case["fetches"])]
    for name, x in zip(case["feeds"], inputs):
        flags += [f"--input={name}", f"--shape={name}={','.join('?' * x.ndim)}"]
    if under and platform.machine() == "x86_64":
        flags.append("--cpu=x86-64-v3")  # valgrind lacks AVX-512.
    library = compile_model(folder / case["model"], scratch / "net.so", *flags)
    prints = "".join(f"print(out[{i}], {0 if x.dtype.kind == 'S' else x.itemsize});" for i, x in enumerate(expected))
    body = f"""
        net_context *context = net_create(2);
        tflower_tensor in[] = {{{", ".join(map(tensor, inputs))}}}, out[net_output_count];
        for (int i = 0; i < 2; i++) if (net_run(context, in, out)) return fputs(net_error(context), stderr), 1;
        {prints}
        net_destroy(context);
    """
    for line, wanted in zip(run_c(body, library, before=PRINTER, under=under).splitlines(), expected, strict=True):
        shape, _, items = line.partition(":")
        items = list(map(bytes.fromhex, items.split(",")[:-1]))
        found = np.array(items) if wanted.dtype.kind == "S" else np.frombuffer(b"".join(items), wanted.dtype)
        assert tuple(map(int, shape.split())) == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted.ravel(), case["rtol"], case["atol"])
        else:
            np.testing.assert_array_equal(found, wanted.ravel())
    print(f"{folder.name}: as expected", flush=True)


def main():
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sys.argv[1:]:
            check(Path(folder), Path(scratch))
        (classifier := Path(scratch, "classifier")).mkdir()
        subprocess.run([os.environ["TFLOWER_ORACLE_PYTHON"], __file__, "--make", classifier], check=True)
        check(classifier, Path(scratch), VALGRIND.split())


if __name__ == "__main__":
    make_classifier(Path(sys.argv[2])) if sys.argv[1:2] == ["--make"] else main()
