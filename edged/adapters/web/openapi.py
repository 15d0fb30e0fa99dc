"""The OpenAPI document. `python -m edged.adapters.web.openapi > docs/openapi.json` writes it."""

import inspect
import json
from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec
from starlette.convertors import IntegerConvertor
from starlette.routing import compile_path

from edged.adapters.web.routing import JSON, Endpoint, ErrorBody

REFERENCE = "#/components/schemas/{name}"


def build_document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    bodies = [body for endpoint in endpoints for body in _get_bodies(endpoint)]
    types = [body for body in (ErrorBody, *bodies) if not isinstance(body, str | None)]
    references, schemas = msgspec.json.schema_components(types, ref_template=REFERENCE)
    content: dict[Any, Any] = {body: {body: {}} for body in bodies if isinstance(body, str)}
    content |= {
        body: {JSON: {"schema": reference}}
        for body, reference in zip(types, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        operations = paths.setdefault(compile_path(endpoint.path)[1], {})
        operations[endpoint.method.lower()] = _describe_operation(endpoint, content)
    error = {
        "description": "A status of 400 or above, and its cause",
        "content": content[ErrorBody],
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "edged", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error},
            "schemas": schemas,
        },
    }


def _get_bodies(endpoint: Endpoint) -> tuple[Any, Any]:
    """Return the type or media type of the request and of the response; None if it is empty."""
    returns = endpoint.returns or endpoint.annotations["return"]
    accepts = endpoint.accepts or endpoint.annotations.get("body")
    return accepts, None if returns is NoneType else returns


def _describe_operation(endpoint: Endpoint, content: dict[Any, Any]) -> dict[str, Any]:
    accepts, returns = _get_bodies(endpoint)
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    success = (
        {"200": {"description": "OK", "content": content[returns]}}
        if returns
        else {"204": {"description": "Done"}}
    )
    operation = {
        "operationId": endpoint.handler.__name__,
        "summary": summary,
        "description": description.replace("\n", " "),
        "parameters": _describe_parameters(endpoint),
        "requestBody": accepts and {"required": True, "content": content[accepts]},
        "responses": success | {"default": {"$ref": "#/components/responses/Error"}},
    }
    security: dict[str, Any] = {"security": []} if endpoint.path == "/healthz" else {}
    return {key: value for key, value in operation.items() if value} | security


def _describe_parameters(endpoint: Endpoint) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = []
    for name, convertor in compile_path(endpoint.path)[2].items():
        schema = {"type": "integer" if isinstance(convertor, IntegerConvertor) else "string"}
        parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    if query := endpoint.annotations.get("query"):
        fields = msgspec.json.schema(query)["$defs"][query.__name__]
        for name, schema in fields["properties"].items():
            required = name in fields.get("required", ())
            parameters.append({"name": name, "in": "query", "required": required, "schema": schema})
    return parameters


if __name__ == "__main__":
    from edged.adapters.web.app import ENDPOINTS

    print(json.dumps(build_document(ENDPOINTS), indent=1))
