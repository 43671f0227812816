"""What a function returns, in JSON's types."""

from collections import deque
from collections.abc import Mapping, MappingView
from enum import Enum
from importlib import import_module
from types import GeneratorType, SimpleNamespace

# Importing `typing` takes as long as all the rest of a short run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def plain(value: "Any") -> object:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("an integer needs more than 64 bits; return it as text")
    if isinstance(value, Enum):
        return plain(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, deque, MappingView, GeneratorType, map, filter, zip)):
        items: Any = value
        return [plain(item) for item in items]
    if isinstance(value, (set, frozenset)):
        return sorted((plain(item) for item in value), key=lambda item: (str(type(item)), item))
    if hasattr(value, "model_dump"):
        return plain(value.model_dump())
    if hasattr(type(value), "__dataclass_fields__"):
        fields = import_module("dataclasses").fields(value)
        return {field.name: plain(getattr(value, field.name)) for field in fields}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, SimpleNamespace):
        return plain(vars(value))
    return str(value)
