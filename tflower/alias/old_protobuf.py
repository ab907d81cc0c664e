"""Imports the `_pb2.py` files of a `protoc` before 3.19, which make descriptors by hand. Protobuf now refuses that."""

import ast
from importlib.machinery import SourceFileLoader
from types import ModuleType


def _serialized_file(statement: ast.stmt) -> ast.expr | None:
    """The argument in `DESCRIPTOR = _descriptor.FileDescriptor(..., serialized_pb=...)`."""
    match statement:
        case ast.Assign(value=ast.Call(func=ast.Attribute(attr="FileDescriptor"), keywords=keywords)):
            return next((keyword.value for keyword in keywords if keyword.arg == "serialized_pb"), None)
    return None


class Loader(SourceFileLoader):
    """Such a file also holds its whole `.proto`, serialized. The messages are built from that, as a new file's are."""

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_data(self.path)
        body = ast.parse(source, self.path).body if b"serialized_pb" in source else []
        for place, statement in enumerate(body):
            if serialized := _serialized_file(statement):
                return self._build(module, body[:place], serialized, body[place:])
        return super().exec_module(module)

    def _build(self, module: ModuleType, imports: list[ast.stmt], serialized: ast.expr, rest: list[ast.stmt]) -> None:
        from google.protobuf import descriptor_pool
        from google.protobuf.internal import builder

        names = vars(module)
        exec(compile(ast.Module(imports, []), self.path, "exec"), names)
        data = eval(compile(ast.Expression(serialized), self.path, "eval"), names)
        file = names["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(data)
        builder.BuildMessageAndEnumDescriptors(file, names)
        builder.BuildTopDescriptorsAndMessages(file, module.__name__, names)
        stubs = [statement for statement in rest if not isinstance(statement, ast.Assign | ast.Expr)]  # Of gRPC.
        exec(compile(ast.Module(stubs, []), self.path, "exec"), names)
