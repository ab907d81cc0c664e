"""Fetching the files of the standard datasets."""

import hashlib
import os
import urllib.error
import urllib.request

from tflower.runtime.errors import DataLossError, UnavailableError
from tflower.runtime.os import folders


def has_hash(path: str, expected: str | None) -> bool:
    """`expected` is a SHA-256 or an MD5 digest. Any file has None."""
    if not expected:
        return True
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256" if len(expected) == 64 else "md5").hexdigest() == expected


def download(origin: str, path: str, expected: str | None = None) -> None:
    """Only a whole file with the expected hash appears at `path`."""
    with folders.temporary_folder(os.path.dirname(path)) as staging:
        try:
            copy, _ = urllib.request.urlretrieve(origin, os.path.join(staging, "download"))
        except urllib.error.ContentTooShortError as error:
            raise DataLossError(f"The download of {origin} broke off: {error.reason}") from None
        except OSError as error:
            raise UnavailableError(f"{path} is needed, and {origin} cannot be downloaded: {error}") from None
        if not has_hash(copy, expected):
            raise DataLossError(f"What {origin} gave does not have the hash {expected}")
        folders.rename(copy, path)
