"""The API's OpenAPI description, read from its routes' types and docstrings."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from farm.web.endpoint import Endpoint, Problem

_REFERENCE = "#/components/schemas/{name}"
_Schema = dict[str, Any]


def openapi(endpoints: Sequence[Endpoint]) -> _Schema:
    given = [Problem, *(bytes if endpoint.media else endpoint.gives for endpoint in endpoints)]
    (problem, *answers), components = msgspec.json.schema_components(given, ref_template=_REFERENCE)
    paths: dict[str, _Schema] = {}
    for endpoint, answer in zip(endpoints, answers, strict=True):
        path = re.sub(r":\w+}", "}", endpoint.path)
        content = {endpoint.media: {}} if endpoint.media else _json(answer)
        paths.setdefault(path, {})[endpoint.method.lower()] = {
            "operationId": endpoint.handle.__name__,
            "summary": " ".join((endpoint.handle.__doc__ or "").split()),
            "security": {"nothing": [], "read": [{"token": []}, {}]}.get(
                endpoint.needs, [{"token": []}]
            ),
            **_inputs(endpoint, path),
            "responses": {
                "200": {"description": "Done.", "content": content},
                "default": {"description": "Refused.", "content": _json(problem)},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "farm", "version": "1", "description": "Fields and values may be added."},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _inputs(endpoint: Endpoint, path: str) -> _Schema:
    schema = msgspec.json.schema(endpoint.asks)["$defs"][endpoint.asks.__name__]
    parameters, body = [], {}
    for name, kind in schema["properties"].items():
        place = "path" if f"{{{name}}}" in path else "query"
        if place == "query" and endpoint.method == "POST":
            body[name] = kind
        else:
            required = name in schema["required"]
            parameters.append({"name": name, "in": place, "required": required, "schema": kind})
    if not body:
        return {"parameters": parameters}
    needed = [name for name in schema["required"] if name in body]
    content = _json({"type": "object", "properties": body, "required": needed})
    return {"parameters": parameters, "requestBody": {"required": bool(needed), "content": content}}


def _json(schema: _Schema) -> _Schema:
    return {"application/json": {"schema": schema}}
