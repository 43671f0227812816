"""The command line: the input is the one argument, and the result is printed as JSON."""

import json
import os
import sys
from collections.abc import Callable

from .schemas import validate
from .steps import FlowError, Json


def main(run: Callable[[Json], Json], input_schema: Json) -> None:
    if len(sys.argv) > 2 or sys.argv[1:] in (["-h"], ["--help"]):
        sys.exit(f'usage: python3 {sys.argv[0]} \'{{"name": "value"}}\'')
    try:
        run_input = json.loads(sys.argv[1].lstrip("\ufeff")) if sys.argv[1:] else {}
        validate(input_schema, run_input)
    except ValueError as error:
        sys.exit(f"error: the input does not fit: {error}")
    # What the functions print goes to standard error.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        try:
            print(json.dumps(run(run_input), indent=2), file=output)
        except FlowError as error:
            sys.exit("error: " + "".join(c if c.isprintable() else " " for c in str(error)))
