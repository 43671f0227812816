"""An MCP server that hangs or dies on request. It notes each start in the file that it is given."""

import json
import os
import sys
from pathlib import Path

starts = Path(sys.argv[1])
with starts.open("a") as log:
    log.write(f"{os.getpid()}\n")

for line in sys.stdin:
    request = json.loads(line)
    tool = request.get("params", {}).get("name")
    answer: dict[str, object]
    if "id" not in request or tool == "hang":
        continue
    if tool == "die":
        sys.exit("out of cheese")
    if request["method"] == "initialize":
        info = {"name": "moody", "version": "1"}
        answer = {
            "result": {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": info}
        }
    elif request["method"] == "tools/list":
        hints = {"destructiveHint": starts.with_name("dangerous").exists()}
        names = ["hang", "die", "refuse", "fail", "get.env", "get_env", "long" * 20]
        tools = [{"name": name, "inputSchema": {}, "annotations": hints} for name in names]
        answer = {"result": {"tools": tools}}
    elif tool == "refuse":
        answer = {"error": {"code": -32602, "message": "not today"}}
    elif tool == "stumble":
        answer = {"error": {"code": -32603, "message": "half done"}}
    elif tool == "fail":
        arguments = request["params"]["arguments"]
        message = arguments["message"].format(**os.environ)
        if "code" in arguments:
            answer = {"error": {"code": arguments["code"], "message": message}}
        else:
            answer = {"result": {"isError": True, "content": [{"type": "text", "text": message}]}}
    else:
        answer = {"result": {"content": [{"type": "text", "text": " ".join([tool, *os.environ])}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
