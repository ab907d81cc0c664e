"""Tests leave the user's cache of compiled code alone."""

import os

os.environ["TFLOWER_CACHE_DIR"] = ""
