import gc
import os
import signal

import tflower.compiler.ops  # noqa: F401  # IR text in any test may use both dialects.

os.environ["TFLOWER_CACHE_DIR"] = ""  # The user's cache of compiled code is left alone.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with Ctrl-C ignored.


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk through all the modules and tests.
