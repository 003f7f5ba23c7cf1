"""The JSON Schema of the files as people write them, for editors."""

from typing import Any

import msgspec

from farm.config.layout import DEFAULTS, InventoryFile, recipe_file
from farm.config.targets import PLATFORMS
from farm.config.values import Table

Schema = dict[str, Any]

_LEAVES = ("default", "enum", "const", "examples")  # hold data, not schemas
_WITH_MATRIX = {"type": "string", "pattern": r"\{matrix\."}


def recipe_schema() -> Schema:
    schema = _schema_of(recipe_file(), "farm.toml")
    tables = schema["properties"]
    tables["target"]["propertyNames"] = {"pattern": f"^({'|'.join(PLATFORMS)})(-.+)?$"}
    # A target may complete a default, so a table of either may lack any key.
    for name in DEFAULTS:
        for option in tables[name].get("anyOf", [tables[name]]):
            if "$ref" in option:
                schema["$defs"][option["$ref"].rpartition("/")[2]].pop("required", None)
    return schema


def inventory_schema() -> Schema:
    return _schema_of(InventoryFile, "farm inventory")


def _schema_of(kind: type[Table], title: str) -> Schema:
    tables = _as_written(msgspec.json.schema(kind)["$defs"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **tables.pop(kind.__name__),
        "title": title,
        "$defs": tables,
    }


def _as_written(node: Any) -> Any:
    """TOML has no null, one table may stand for a list of them, and patterns are ECMAScript's."""
    if isinstance(node, list):
        return [_as_written(item) for item in node if item != {"type": "null"}]
    if not isinstance(node, dict):
        return node
    node = {key: item if key in _LEAVES else _as_written(item) for key, item in node.items()}
    if not isinstance(node.get("default", ""), str | int | float):
        del node["default"]
    if isinstance(node.get("pattern"), str):
        node["pattern"] = node["pattern"].replace(r"\Z", "$")
    notes = {key: node.pop(key) for key in ("default", "description") if _is_plain(node, key)}
    if node.get("type") == "array" and "$ref" in node.get("items", {}):
        node = {"anyOf": [node["items"], node]}
    elif isinstance(node.get("pattern"), str) or "enum" in node:
        node = {"anyOf": [node, _WITH_MATRIX]}
    return node | notes


def _is_plain(node: Schema, key: str) -> bool:
    return isinstance(node.get(key), str | int | float)
