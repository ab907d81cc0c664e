"""Runs the tests that come with tf-slim on tflower: `python tests/oracle/slim.py [PYTEST_OPTION ...]`.

Those named here are expected to fail, and it is a failure if one passes.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import pytest

import tflower

FILES = ["layers/layers_test.py", "layers/regularizers_test.py", "losses/loss_ops_test.py", "ops"]
EXPECTED_TO_FAIL = {
    "wants the name of a node inside a layer": """
        AvgPool3DTest.testCreateAvgPoolNCDHW BatchNormTest.testCreateOpFused BatchNormTest.testCreateOpFusedFloat16
        ConvolutionTest.testCreateConvWithWD DropoutTest.testCreateDropout FCTest.testCreateFCWithBD
        FCTest.testCreateFCWithWD MaxPool3DTest.testCreateMaxPoolNCDHW
        SeparableConv2dTest.testCreateConvWithWeightDecay""",
    "wants TensorFlow's wording of an error": """
        BatchNormTest.testUnknownChannelsDimNCHW BatchNormTest.testUnknownChannelsDimNHWC BatchNormTest.testUnknownShape
        GlobalStepTest.test_invalid_dtype GlobalStepTest.test_invalid_shape OpsTest.testGetGraphFromInvalidInputs""",
    "places variables on several devices": """
        ModelVariablesTest.testDeviceFn ModelVariablesTest.testVariableWithVariableDeviceChooser
        VariablesTest.testVariableGPUPlacement VariablesTest.testVariableWithDeviceFunction
        VariablesTest.testVariableWithReplicaDeviceSetter VariablesTest.testVariableWithVariableDeviceChooser
        VariablesTest.testVariableWithVariableDeviceChooserWithReplica""",
    "indexes with a list of slices, which NumPy 2 refuses": "AssignFromCheckpointTest.testLoadPartitionedVariables",
}


class Expectations:
    def pytest_collection_modifyitems(self, items):
        reasons = {name: reason for reason, names in EXPECTED_TO_FAIL.items() for name in names.split()}
        for item in items:
            if reason := reasons.get(f"{item.parent.name}.{item.name}"):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def main(options):
    tflower.install_as_tensorflow()
    package = Path(importlib.util.find_spec("tf_slim").origin).parent
    with tempfile.TemporaryDirectory() as folder:
        settings = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--rootdir={folder}", *options]
        return pytest.main([*settings, *(str(package / name) for name in FILES)], [Expectations()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
