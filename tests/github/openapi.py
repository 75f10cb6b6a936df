"""Holds requests and replies to GitHub's published OpenAPI description (npm: @octokit/openapi)."""

import json
from functools import cache

from jsonschema import Draft4Validator

from tests.support import ROOT

DESCRIPTION = ROOT / ".tools/node_modules/@octokit/openapi/generated/api.github.com.json"
ABSENT = "needs GitHub's OpenAPI description: run .ci/install-tools"


@cache
def _description():
    return json.loads(DESCRIPTION.read_bytes())


@cache
def _referenced(reference):
    found = _description()
    for key in reference.split("/")[1:]:
        found = found[key]
    return _plain(found)


def _plain(node):
    """With references followed, and OpenAPI's `nullable` said in JSON Schema."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _referenced(node["$ref"])
    plain = {key: _plain(value) for key, value in node.items() if key not in ("example", "examples", "nullable")}
    return {"anyOf": [{"type": "null"}, plain]} if node.get("nullable") is True else plain


@cache
def _operation(method, route):
    return _plain(_description()["paths"][route][method.lower()])


def _schema(part):
    return (part or {}).get("content", {}).get("application/json", {}).get("schema")


def check_request(method, route, query, body):
    operation = _operation(method, route)
    parameters = {each["name"]: each["schema"] for each in operation.get("parameters", []) if each["in"] == "query"}
    for name, value in query.items():
        assert name in parameters, f"{method} {route} has no parameter {name}"
        Draft4Validator(parameters[name]).validate(int(value) if parameters[name]["type"] == "integer" else value)
    if schema := _schema(operation.get("requestBody")):
        Draft4Validator(schema).validate(body)
        assert set(body) <= set(schema["properties"]), f"{method} {route} has no such fields: {body}"
    else:
        assert body is None


def checked_reply(method, route, status, body):
    """`body` with the required fields that it leaves out, once it is shown to be a reply that GitHub could give."""
    schema = _schema(_operation(method, route)["responses"][str(status)])
    if schema is None:
        assert body is None
        return None
    reply = _completed(schema, body)
    Draft4Validator(schema).validate(reply)
    return reply


def _completed(schema, given):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if choices[0] == {"type": "null"}:
            return None if given is None else _completed(choices[1], given)
        attempts = ((choice, _completed(choice, given)) for choice in choices)
        return next((value for choice, value in attempts if Draft4Validator(choice).is_valid(value)), given)
    for part in schema.get("allOf", []):
        given = _completed(part, given)
    kind = schema.get("type")
    if kind == "object" and isinstance(given, dict | None):
        fields = {**dict.fromkeys(schema.get("required", [])), **(given or {})}
        return {name: _completed(schema.get("properties", {}).get(name, {}), value) for name, value in fields.items()}
    if kind == "array" and isinstance(given, list | None):
        return [_completed(schema["items"], item) for item in given or []]
    if given is not None:
        return given
    if "enum" in schema:
        return schema["enum"][0]
    text = "2020-01-01T00:00:00Z" if schema.get("format") == "date-time" else ""
    return {"string": text, "integer": 0, "number": 0, "boolean": False}.get(kind)
