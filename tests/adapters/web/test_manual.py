"""docs/openapi.json and the examples of docs/console.md, against the running server."""

import json
import os
import re
import shutil
import subprocess

import jsonschema
from starlette.routing import compile_path

from edged.adapters.web.app import ENDPOINTS
from edged.adapters.web.openapi import build_document
from tests import requirements
from tests.adapters.web.camera import render_jpeg
from tests.broker import wait_until

MANUAL = (requirements.ROOT / "docs/console.md").read_text()
OPENAPI = json.loads((requirements.ROOT / "docs/openapi.json").read_text())
BLOCKS = re.findall(r"```sh api\n(.*?)```", MANUAL, re.DOTALL)
EXAMPLES = [line for block in BLOCKS for line in block.splitlines() if line.startswith("curl")]


def find_operation(example):
    """Return the path template and the method that a curl command calls."""
    path = re.search(r'\$URL([^\s?"]+)', example)[1]
    explicit = re.search(r"-X (\w+)", example)
    method = (
        explicit[1].lower() if explicit else "post" if re.search(" -d | --data", example) else "get"
    )
    [template] = [name for name in OPENAPI["paths"] if compile_path(name)[0].match(path)]
    return template, method


def validate_body(body, template, method):
    responses = OPENAPI["paths"][template][method]["responses"]
    if "204" in responses:
        assert not body
    elif content := responses["200"]["content"].get("application/json"):
        schema = content["schema"] | {"components": OPENAPI["components"]}
        jsonschema.Draft202012Validator(schema).validate(json.loads(body))


def test_the_openapi_file_is_current():
    hint = "run: python -m edged.adapters.web.openapi > docs/openapi.json"
    assert json.loads(json.dumps(build_document(ENDPOINTS))) == OPENAPI, hint


def test_every_route_has_an_example():
    operations = {(path, method) for path, item in OPENAPI["paths"].items() for method in item}
    assert set(map(find_operation, EXAMPLES)) == operations


def test_every_metric_is_documented(console):
    names = re.findall(r"# TYPE (edged_\w+)", console.api.get("/metrics").text)
    assert len(names) > 10
    assert [name for name in names if f"`{name}`" not in MANUAL and "_created" not in name] == []


def test_the_examples_work_and_match_the_schema(console, tmp_path):
    requirements.require_program("curl")
    (tmp_path / "face.jpg").write_bytes(render_jpeg("live", 0, 0, 640))
    (tmp_path / "auth").write_text(
        f'oauth2-bearer = "{console.tokens.console}"\nfail-with-body\nnoproxy = "*"\n'
    )
    console.camera.show("tablet")
    [attack] = wait_until(lambda: [e for e in console.api.get_json("history") if e["snapshot"]])
    console.camera.show("live")
    environment = os.environ | {"URL": console.api.url, "ENTRY": str(attack["id"])}
    for example in EXAMPLES:
        if "recorder -X DELETE" in example:
            wait_until(
                lambda: console.api.get_json("cameras/door/calibration")["recording"]["frames"]
            )
        if "$ID" in example:
            [recording] = console.api.get_json("cameras/door/recordings")["recordings"]
            environment["ID"] = recording["id"]
        if "activate" in example:
            candidate = console.directory / "state/models/door/candidate.onnx"
            shutil.copy(requirements.ROOT / "models/starter.onnx", candidate)
        result = subprocess.run(
            ["sh", "-c", example], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{example}\n{result.stdout}"
        validate_body(result.stdout, *find_operation(example))
    assert (tmp_path / "frame.jpg").read_bytes().startswith(b"\xff\xd8")
    assert console.api.get_json("cameras/door/recordings")["recordings"] == []
