"""What MCP's conformance suite runs as its client: the real tole, and a model that calls each tool.

It does only what a person would: write the settings, and sign in whenever tole says to.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

SIGN_INS_MAX = 3
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def tole(*arguments: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        ["tole", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        start_new_session=True,
    )
    print(f"$ tole {' '.join(arguments)}\n{done.stdout}{done.stderr}", file=sys.stderr)
    return done


def configure(home: Path, url: str, context: dict[str, Any]) -> None:
    settings = {
        "url": url,
        "client_metadata_url": "https://conformance-test.local/client-metadata.json",
    }
    if "client_id" in context:
        os.environ["CLIENT_SECRET"] = context["client_secret"]
        settings |= {"client_id": context["client_id"], "client_secret_env": "CLIENT_SECRET"}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (home / "config.toml").write_text("\n".join(["[mcp.s]", *lines]))
    browser = f"{sys.executable} {Path(__file__).resolve()} --visit"
    os.environ.update(TOLE_HOME=str(home), TOLE_MODEL="m", BROWSER=browser)


def calls_for(home: Path, context: dict[str, Any]) -> list[dict[str, Any]]:
    """The calls that the scenario names, or else one of each tool, with its required arguments."""
    if "toolCalls" in context:
        return [
            {"tool": f"s__{c['name']}", "arguments": c["arguments"]} for c in context["toolCalls"]
        ]
    calls = []
    for cached in home.glob("mcp/s__*.json"):
        for tool in json.loads(cached.read_text()).get("tools", []):
            schema = tool["input_schema"]
            types = {
                name: schema["properties"][name].get("type") for name in schema.get("required", [])
            }
            arguments = {name: SAMPLES.get(kind, {}) for name, kind in types.items()}
            calls.append({"tool": f"s__{tool['name']}", "arguments": arguments})
    return calls


def take_turn(home: Path, context: dict[str, Any]) -> str:
    """Returns what tole told the person."""
    listed = tole("mcp", "list")
    if "tole mcp login" in listed.stdout:
        return listed.stdout
    steps = [{"calls": [call]} for call in calls_for(home, context)]
    (home / "script.json").write_text(json.dumps([*steps, {"text": "Done."}]))
    with subprocess.Popen(
        ["tole-mock", home / "script.json"], stdout=subprocess.PIPE, text=True
    ) as model:
        assert model.stdout
        os.environ["TOLE_BASE_URL"] = model.stdout.readline().strip()
        ran = tole("run", "--yes", "--allow", "s__*", "Use the tools.")
        model.kill()
    return ran.stderr


def main(url: str) -> int:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        configure(home, url, context)
        for _ in range(SIGN_INS_MAX):
            if "tole mcp login" not in take_turn(home, context):
                return 0
            if tole("mcp", "login", "s").returncode != 0:
                return 1
    return 1


if __name__ == "__main__":
    if sys.argv[1] == "--visit":
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[2]).close()
    else:
        sys.exit(main(sys.argv[-1]))
