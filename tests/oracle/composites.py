"""Runs seeded chains of ordinary ops against TensorFlow: `python tests/oracle/composites.py [NUMBER ...]`.

One session runs each program on six shapes, so the later ones get the code for run-time sizes. composite_programs.py
draws the programs, and says what must agree. TFLOWER_ORACLE_PYTHON names an interpreter that has TensorFlow.
"""

import argparse
import os
import pickle
import sys

import composite_programs
import kept
import numpy as np
import object_code

import tflower.v1 as tf

FLUSHED = 1e-35  # Room for the terms that float32 takes for zero.


def mismatches(got, theirs, reference):
    """Where `got` is wrong, and what it should be."""
    if not reference:
        return (got.view(np.uint32) != theirs.view(np.uint32)) & ~(np.isnan(got) & np.isnan(theirs)), theirs
    value, bound = reference
    is_close = np.abs(got - value) <= np.where(bound > 0, bound + FLUSHED, 0)
    is_same = (got == theirs) | (np.isnan(got) & np.isnan(theirs))
    may_overflow = np.isinf(bound) & np.isfinite(value)  # That depends on the order of the terms.
    return ~(is_same | (is_close & np.isfinite(value)) | may_overflow | (got == value)), value


def faults(program, session, answers):
    for feeds, (theirs, reference) in zip(program.runs, answers, strict=True):
        got, theirs = np.asarray(session.run(program.result, feeds)), np.asarray(theirs)
        label = f"for {list(feeds[program.inputs[0]].shape)}"
        if got.shape != theirs.shape:
            yield f"{label}, the shape is {got.shape}, not {theirs.shape}"
            continue
        with np.errstate(all="ignore"):
            wrong, wanted = mismatches(got, theirs, reference)
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            margin = (
                f" within {np.asarray(reference[1])[at]:.2g} (TensorFlow has {theirs[at]:.9g})" if reference else ""
            )
            first = f"{list(at)} is {got[at]:.9g}, not {np.asarray(wanted)[at]:.9g}{margin}"
            yield f"{label}, {wrong.sum()} of {got.size} differ: {first}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="of programs; by default the first COUNT")
    parser.add_argument("--count", type=int, default=120)
    options = parser.parse_args()
    numbers = options.numbers or list(map(str, range(options.count)))
    folder = kept.output(kept.interpreter("TFLOWER_ORACLE_PYTHON"), composite_programs.__file__, *numbers)
    os.environ["TFLOWER_CACHE_DIR"] = ""
    object_code.reuse()
    failures = 0
    for number in numbers:
        with tf.Graph().as_default(), tf.Session() as session:
            program = composite_programs.Program(tf, int(number))
            if found := list(faults(program, session, pickle.loads((folder / number).read_bytes()))):
                failures += 1
                print(f"program {number}: {program.notes}", *found, sep="\n    ", flush=True)
    print(f"{len(numbers)} programs: {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
