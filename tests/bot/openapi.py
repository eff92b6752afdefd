"""GitHub's own description of its API, which scripts/test-tools installs."""

import json
import sys
from functools import cache
from pathlib import Path

from openapi_schema_validator import OAS30Validator

TOOLS = Path(sys.prefix, "tools")
FILE = TOOLS / "api.github.com.json"


@cache
def description():
    return json.loads(FILE.read_text(encoding="utf-8"))


def example(name):
    """Fills in the many required fields that the bot does not read."""
    return description()["components"]["examples"][name]["value"] if FILE.exists() else {}


def _resolved(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = description()["components"][kind][name]
    return node


def _errors(holder, value):
    schema = _resolved(holder).get("content", {}).get("application/json", {}).get("schema")
    if schema is None:
        return [] if value is None else ["a body where none is described"]
    if isinstance(value, list) and len(value) > 4:  # The items of a long page are built alike, and are slow to check.
        value = value[:2] + value[-2:]
    return list(_schema_errors(json.dumps(schema), json.dumps(value)))


@cache
def _schema_errors(schema, value):
    validator = OAS30Validator({**json.loads(schema), "components": description()["components"]})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(json.loads(value))]


def _fits(template, parts):
    return len(template) == len(parts) and all(
        one == part or (part and one.startswith("{")) for one, part in zip(template, parts, strict=True)
    )


def violations(method, path, query, body, status, reply):
    """What a request and its reply do that the description does not allow."""
    paths = description()["paths"]
    fitting = [name for name in paths if _fits(name.split("/"), path.split("/"))]
    operation = paths[min(fitting, key=lambda name: name.count("{"))].get(method.lower()) if fitting else None
    if operation is None:
        return [f"no such operation: {method} {path}"]
    parameters = {one["name"]: one["schema"] for one in map(_resolved, operation.get("parameters", []))}
    found = _errors(operation.get("requestBody", {}), body)
    for name, value in query.items():
        value = int(value) if value.isdecimal() else value
        if name not in parameters or not OAS30Validator(parameters[name]).is_valid(value):
            found.append(f"the parameter {name}={value}")
    if str(status) in operation["responses"]:
        found += _errors(operation["responses"][str(status)], reply)
    elif status < 400:  # Any operation can be refused, and few list that.
        found.append(f"the status {status}")
    return [f"{method} {path}: {violation}" for violation in found]
