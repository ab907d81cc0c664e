"""TensorFlow's protobuf messages and enums, by name: `protos.GraphDef`, `protos.DataType`.

The .proto files here declare them, and `make protos` compiles those into `descriptors.binpb`, which is what this module
reads. Fields that tflower has no use for are left out: the binary form carries them along and the text form skips them.

The messages live in a descriptor pool of their own, so that TensorFlow can be imported into the same process.
"""

from pathlib import Path
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

DESCRIPTORS = Path(__file__).with_name("descriptors.binpb")
POOL: Any = descriptor_pool.DescriptorPool()
POOL.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
_FILES = [
    POOL.AddSerializedFile(file.SerializeToString())
    for file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file
]


def _message_class(descriptor: Any) -> Any:
    message_class = message_factory.GetMessageClass(descriptor)
    message_class.__module__ = __name__  # Where pickle will look for it.
    for nested in descriptor.nested_types:
        if not nested.GetOptions().map_entry:
            setattr(message_class, nested.name, _message_class(nested))
    return message_class


def __getattr__(name: str) -> Any:
    """Makes a class when it is first named."""
    for file in _FILES:
        if name in file.message_types_by_name:
            return globals().setdefault(name, _message_class(file.message_types_by_name[name]))
        if name in file.enum_types_by_name:
            return globals().setdefault(name, EnumTypeWrapper(file.enum_types_by_name[name]))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
