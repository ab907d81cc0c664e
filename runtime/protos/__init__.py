"""TensorFlow's protobuf messages.

They live in a descriptor pool of their own, so that TensorFlow can be imported into the same process.
"""

from typing import Any

from google.protobuf import any_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from tflower.runtime.protos import model_schema, notation, session_schema

_PACKAGE = "tensorflow"


def _build_pool() -> Any:
    messages = model_schema.MESSAGES | session_schema.MESSAGES
    file = notation.describe_file(_PACKAGE, messages, model_schema.ENUMS | session_schema.ENUMS)
    file.dependency.append(any_pb2.DESCRIPTOR.name)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(file.SerializeToString())
    return pool


POOL = _build_pool()


def _message(name: str) -> Any:
    descriptor = POOL.FindMessageTypeByName(f"{_PACKAGE}.{name}")
    message_class = message_factory.GetMessageClass(descriptor)
    message_class.__module__ = __name__  # Where pickle will look for it.
    for nested in descriptor.nested_types:
        if not nested.GetOptions().map_entry:
            setattr(message_class, nested.name, _message(f"{name}.{nested.name}"))
    return message_class


DataType: Any = EnumTypeWrapper(POOL.FindEnumTypeByName(f"{_PACKAGE}.DataType"))

AssetFileDef: Any = _message("AssetFileDef")
AttrValue: Any = _message("AttrValue")
BundleEntryProto: Any = _message("BundleEntryProto")
BundleHeaderProto: Any = _message("BundleHeaderProto")
BytesList: Any = _message("BytesList")
CheckpointState: Any = _message("CheckpointState")
CollectionDef: Any = _message("CollectionDef")
ConfigProto: Any = _message("ConfigProto")
Event: Any = _message("Event")
Example: Any = _message("Example")
Feature: Any = _message("Feature")
FeatureList: Any = _message("FeatureList")
FeatureLists: Any = _message("FeatureLists")
Features: Any = _message("Features")
FloatList: Any = _message("FloatList")
FunctionDef: Any = _message("FunctionDef")
FunctionDefLibrary: Any = _message("FunctionDefLibrary")
GPUOptions: Any = _message("GPUOptions")
GradientDef: Any = _message("GradientDef")
GraphDef: Any = _message("GraphDef")
GraphOptions: Any = _message("GraphOptions")
HistogramProto: Any = _message("HistogramProto")
Int64List: Any = _message("Int64List")
MetaGraphDef: Any = _message("MetaGraphDef")
NameAttrList: Any = _message("NameAttrList")
NodeDef: Any = _message("NodeDef")
OpDef: Any = _message("OpDef")
OpList: Any = _message("OpList")
OptimizerOptions: Any = _message("OptimizerOptions")
QueueRunnerDef: Any = _message("QueueRunnerDef")
RewriterConfig: Any = _message("RewriterConfig")
RunMetadata: Any = _message("RunMetadata")
RunOptions: Any = _message("RunOptions")
SaveSliceInfoDef: Any = _message("SaveSliceInfoDef")
SavedModel: Any = _message("SavedModel")
SavedObjectGraph: Any = _message("SavedObjectGraph")
SavedTensorSlices: Any = _message("SavedTensorSlices")
SaverDef: Any = _message("SaverDef")
SequenceExample: Any = _message("SequenceExample")
SessionLog: Any = _message("SessionLog")
SignatureDef: Any = _message("SignatureDef")
Summary: Any = _message("Summary")
SummaryMetadata: Any = _message("SummaryMetadata")
TaggedRunMetadata: Any = _message("TaggedRunMetadata")
TensorInfo: Any = _message("TensorInfo")
TensorProto: Any = _message("TensorProto")
TensorShapeProto: Any = _message("TensorShapeProto")
TensorSliceProto: Any = _message("TensorSliceProto")
TrackableObjectGraph: Any = _message("TrackableObjectGraph")
VariableDef: Any = _message("VariableDef")
VersionDef: Any = _message("VersionDef")
