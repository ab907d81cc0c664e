"""Installs the top-level folders as subpackages of `tflower`, also from a clone that has no symbolic links."""

from setuptools import find_packages, setup

FOLDERS = {"tflower": "tflower"} | {f"tflower.{name}": name for name in ("compiler", "passes", "runtime", "tools")}

packages = {*FOLDERS} | {f"{package}.{inner}" for package, folder in FOLDERS.items() for inner in find_packages(folder)}
setup(packages=sorted(packages), package_dir=FOLDERS)
