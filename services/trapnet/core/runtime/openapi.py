"""Protobuf messages as JSON, and their schemas for OpenAPI."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

_SCALARS = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_FLOAT: {"type": "number"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number"},
}


def as_json(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def json_body(kind: type[Message], *, as_list: str = "") -> dict[str, Any]:
    """The `content` of a request or response that holds this message, or a list of them in the field `as_list`."""
    schema = _schema(kind.DESCRIPTOR)
    if as_list:
        schema = {"type": "object", "properties": {as_list: {"type": "array", "items": schema}}}
    return {"content": {"application/json": {"schema": schema}}}


def _schema(message: Any) -> dict[str, Any]:
    if message.full_name == "google.protobuf.Timestamp":
        return {"type": "string", "format": "date-time"}
    properties = {}
    for field in message.fields:
        if field.message_type:
            value = _schema(field.message_type)
        elif field.enum_type:
            value = {"type": "string", "enum": list(field.enum_type.values_by_name)}
        else:
            value = _SCALARS.get(field.type, {"type": "integer"})
        properties[field.name] = {"type": "array", "items": value} if field.is_repeated else value
    return {"type": "object", "title": message.name, "properties": properties}
