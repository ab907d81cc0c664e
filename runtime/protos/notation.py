"""Turns the compact notation of the schema files into protobuf descriptors.

A message is a comma-separated list of fields, each `NUMBER NAME TYPE`:

    3 input string[]            a repeated field
    5 attr string->AttrValue    a map
    2 value.s bytes             the field `s`, in the oneof `value`

An enum is a list of `NUMBER NAME`. A dotted message or enum name is nested in the message before the dot, and
a type name is looked up from the innermost scope outwards, as in a .proto file.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

_SCALARS = {"bool", "bytes", "double", "fixed32", "float", "int32", "int64", "string", "uint32", "uint64"}


def describe_file(package: str, messages: Mapping[str, str], enums: Mapping[str, str]) -> FileDescriptorProto:
    """The proto3 file that declares `messages` and `enums`. A message must come before those nested in it."""
    file = FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    declared: dict[str, DescriptorProto] = {}
    for path in messages:
        parent, _, name = path.rpartition(".")
        declared[path] = (declared[parent].nested_type if parent else file.message_type).add(name=name)
    for path, values in enums.items():
        parent, _, name = path.rpartition(".")
        enum = (declared[parent] if parent else file).enum_type.add(name=name)
        for number, label in _items(values):
            enum.value.add(name=label, number=int(number))

    def set_type(field: Any, spelling: str, scope: str) -> None:
        if spelling in _SCALARS:
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{spelling.upper()}")
            return
        found = next((path for path in _candidates(spelling, scope) if path in messages or path in enums), None)
        field.type = field.TYPE_ENUM if found in enums else field.TYPE_MESSAGE
        field.type_name = f".{package}.{found}" if found else f".{spelling}"

    for path, fields in messages.items():
        message = declared[path]
        for number, dotted_name, spelling in _items(fields):
            oneof, _, name = dotted_name.rpartition(".")
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if "[]" in spelling or "->" in spelling else field.LABEL_OPTIONAL
            if oneof:
                if not message.oneof_decl:  # None of TensorFlow's messages has two.
                    message.oneof_decl.add(name=oneof)
                field.oneof_index = 0
            if "->" in spelling:
                entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
                entry.options.map_entry = True
                for index, (part, part_type) in enumerate(zip(("key", "value"), spelling.split("->")), start=1):
                    set_type(entry.field.add(name=part, number=index, label=field.LABEL_OPTIONAL), part_type, path)
                field.type, field.type_name = field.TYPE_MESSAGE, f".{package}.{path}.{entry.name}"
            else:
                set_type(field, spelling.removesuffix("[]"), path)
    return file


def _items(text: str) -> list[list[str]]:
    return [item.split() for item in text.split(",") if item.strip()]


def _candidates(name: str, scope: str) -> Iterator[str]:
    while scope:
        yield f"{scope}.{name}"
        scope = scope.rpartition(".")[0]
    yield name
