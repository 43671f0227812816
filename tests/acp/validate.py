"""Checks an agent's messages against the protocol's published schema.

ACP_SCHEMA names the schema. The input is a JSON array of pairs, each a method and a message. For a
response, the method is that of its request.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import jsonschema


def main() -> None:
    published = json.loads(Path(os.environ["ACP_SCHEMA"]).read_text(encoding="utf-8"))
    definitions = published["$defs"]

    def check(name: str, value: Any) -> None:
        part = {"$ref": f"#/$defs/{name}", "$defs": definitions}
        jsonschema.Draft202012Validator(part).validate(value)

    def name_of(method: str, is_response: bool) -> str:
        return next(
            str(name)
            for name, definition in definitions.items()
            if definition.get("x-method") == method and name.endswith("Response") == is_response
        )

    for method, message in json.load(sys.stdin):
        jsonschema.Draft202012Validator(published).validate(message)
        if "error" in message:
            check("Error", message["error"])
        elif "result" in message:
            check(name_of(method, True), message["result"])
        else:
            check(name_of(method, False), message["params"])


main()
