import json
import os
import subprocess
from pathlib import Path

import requests

CHECKS = "status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance,ignored_auth"
# Given things that exist, these stream until their caller leaves, or end or multiply what the others need.
ONLY_WITH_MADE_UP_IDS = "follow-ledger|watch-files|attach|delete-sandbox|revoke-run|revoke-step|close-step|pause-sandbox|fork-sandbox"


def fuzz(server, directory, parameters, *flags):
    config = {"hooks": str(Path(__file__).with_name("hooks.py"))}
    lines = [f"{name} = {json.dumps(value)}" for name, value in config.items()] + ["[parameters]"]
    (directory / "schemathesis.toml").write_text("\n".join(lines + [f"{name} = {json.dumps(value)}" for name, value in parameters.items()]))
    command = [Path(os.environ["WRIT_TEST_TOOLS"]) / "bin/schemathesis", "run", f"{server.url}/openapi.json", "--seed", "1", "--no-shrink"]
    command += [
        "--header",
        f"Authorization: Bearer {server.key}",
        "--checks",
        CHECKS + ",no_internal_error",
        "--phases",
        "examples,fuzzing",
    ]
    command += ["--max-examples", os.environ.get("EXAMPLES", "4"), "--suppress-health-check", "all", "--warnings", "off", *flags]
    own = requests.get(f"{server.url}/v1/me", headers={"Authorization": f"Bearer {server.key}"}).json()["id"]
    assert subprocess.run(command, cwd=directory, env={**os.environ, "OWN_KEY_ID": own}).returncode == 0
    assert own in server.writ("key", "list")
    assert "level=ERROR" not in server.log.read_text()


def test_no_route_fails_or_leaves_its_schema_for_things_that_do_not_exist(serve, tmp_path):
    # It finds the runs that it has made, and following a ledger never ends.
    fuzz(serve("--no-worker"), tmp_path, {}, "--exclude-operation-id", "follow-ledger")


def test_nor_for_things_that_do(serve, tmp_path):
    server = serve()
    sandbox = json.loads(server.writ("sandbox", "create", "--json"))
    request = {"step": "fuzz", "capabilities": [{"type": "fs", "mount": "/work", "mode": "write"}]}
    headers = {"Authorization": f"Bearer {server.key}"}
    step = requests.post(f"{server.url}/v1/sandboxes/{sandbox['id']}/steps", json=request, headers=headers).json()
    for kind, thing in {"steps": step["id"], "sandboxes": sandbox["id"], "runs": sandbox["run"]}.items():
        fuzz(
            server, tmp_path, {"id": thing}, "--include-path-regex", f"^/v1/{kind}/", "--exclude-operation-id-regex", ONLY_WITH_MADE_UP_IDS
        )
