"""The header that goes with a library."""

import re
from collections.abc import Iterator, Sequence
from string import Template

from tflower.compiler.aot.c_surface import (
    OPTIONAL_TOKEN,
    is_bindable,
    is_object,
    object_ports,
    shape_text,
    sites_by_token,
)
from tflower.compiler.codegen.llvm.target import Target
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.native.program import Manifest, Port

_HEADER = Template("""\
/* A model compiled by tflower.$advice
 *
$summary
 */

#ifndef TFLOWER_MODEL_${stem}_H
#define TFLOWER_MODEL_${stem}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TFLOWER_TYPES
#define TFLOWER_TYPES

/* TensorFlow's DataType numbers. A bool is one byte. */
enum {
$dtypes
};

/* An element of a tensor of TFLOWER_STRING: any bytes, with no zero at their end. */
typedef struct {
    const char *data;
    int64_t size;
} tflower_string;

/* Dense and row-major. `shape` has `rank` sizes. */
typedef struct {
    void *data;
    const int64_t *shape;
    int32_t rank;
    int32_t dtype;
} tflower_tensor;

/* Reads `inputs`, and points `outputs` at memory of its own, which is copied before anything else is called.
 * Returns 0, or a TensorFlow error code that ends the run. */
typedef int (*tflower_callback)(void *user, const tflower_tensor *inputs, int input_count,
                                tflower_tensor *outputs, int output_count);

#endif

enum { ${stem}_input_count = $input_count, ${stem}_output_count = $output_count };

/* Holds the variables, the threads and the last outputs. One thread at a time may use a context. */
typedef struct ${stem}_context ${stem}_context;

/* With 0 threads, uses TFLOWER_NUM_THREADS or else all cores. Null if memory ran out.
 * On a processor that cannot run the library, ${stem}_error says so at once, and every other call fails. */
${stem}_context *${stem}_create(int threads);

/* Has `function` called, with `user`, wherever the model calls `token`. Returns 0 or a TensorFlow error code. */
int ${stem}_bind(${stem}_context *context, const char *token, tflower_callback function, void *user);

/* Fills in `outputs`, which stay valid until the context's next run; they may be its inputs.
 * Returns 0 or a TensorFlow error code. */
int ${stem}_run(${stem}_context *context, const tflower_tensor *inputs, tflower_tensor *outputs);

/* Why the last call failed; empty if it did not. */
const char *${stem}_error(const ${stem}_context *context);

void ${stem}_destroy(${stem}_context *context);

#ifdef __cplusplus
}
#endif

#endif
""")


def header_text(stem: str, manifest: Manifest, target: Target) -> str:
    description, passed = manifest.main.description, (dtype for dtype in dtypes.ALL if not is_object(dtype))
    return _HEADER.substitute(
        stem=stem,
        advice=" Link with -lm -pthread." if target.system in ("linux", "musl") else "",
        summary="\n".join(f" * {line}".rstrip() for line in _summary(manifest, target)),
        dtypes=",\n".join(f"    TFLOWER_{dtype.name.upper()} = {dtype.as_datatype_enum}" for dtype in passed),
        input_count=len(description.inputs),
        output_count=len(description.outputs),
    )


def _quoted(name: str) -> str:
    """A C string literal that can neither end a comment, nor start one, nor hold a trigraph."""
    unsafe = rb"[^\w !#-)+-~]|[?\\]"
    return '"' + re.sub(unsafe, lambda match: b"\\%03o" % match[0][0], name.encode(errors="replace")).decode() + '"'


def _summary(manifest: Manifest, target: Target) -> Iterator[str]:
    description = manifest.main.description
    yield f"Target: {target.name}, {target.cpu}. A size of ? is known only at run time."
    yield from _ports("inputs", description.inputs)
    yield from _ports("outputs", description.outputs)
    if object_ports(description):
        yield from (
            "",
            "C cannot pass the host's objects: this library runs only through tflower.runtime.load_library.",
        )
    tokens = {token: sites for token, sites in sites_by_token(manifest.parts).items() if token != OPTIONAL_TOKEN}
    if tokens:
        yield from ("", "Callbacks to bind:")
    for token, sites in tokens.items():
        note = "" if all(is_bindable(site) for _, site in sites) else ", from Python only"
        for signature in dict.fromkeys(f"{_listed(site.operands)} -> {_listed(site.results)}" for _, site in sites):
            yield f"  {_quoted(token)}  {signature}{note}"
    if description.variables:
        yield from ("", "Variables in each context:", *(f"  {_quoted(name)}" for name in description.variables))


def _listed(found: Sequence[DType]) -> str:
    return f"({', '.join(dtype.name for dtype in found)})"


def _ports(array: str, ports: Sequence[Port]) -> Iterator[str]:
    yield from ("", f"{array.capitalize()}:{'' if ports else ' none'}")
    width = max((len(_quoted(port.name)) for port in ports), default=0)
    for position, port in enumerate(ports):
        shape = "of any rank" if port.shape is None else shape_text(port)
        ties = "".join(f", axis {axis} as axis {other} of {array}[{earlier}]" for axis, earlier, other in port.ties)
        yield f"  {array}[{position}]  {_quoted(port.name):{width}}  {port.dtype.name} {shape}{ties}"
