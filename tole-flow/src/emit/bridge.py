"""What the workers of all engines share: running tole, and the command line.

Written by `tole flow emit`, which leaves this file alone once it is edited.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
FLOW: Json = json.loads((HERE / "flow.json").read_text(encoding="utf-8-sig"))
QUEUE = f"tole-{FLOW['name']}"
RESUME: Json = {"order": "resume"}
EXIT_CODES = {"done": 0, "failed": 1, "waiting": 4}


def full_id(run: str) -> str:
    """A run's name in tole and its id on the engine, which other flows may share."""
    return f"{FLOW['name']}.{run}"


class Tole:
    """Runs `tole flow advance`, which is safe to repeat: tole's record says what is left to do."""

    def __init__(self, store: str, flags: list[str]) -> None:
        program = os.environ.get("TOLE", "tole")
        pipeline = str(HERE / FLOW["pipeline"])
        self.command = [program, "flow", "advance", pipeline, "--store", store, *flags]
        # A flow's own Python has no business with the engine.
        engine = ("TEMPORAL_", "DBOS_")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(engine)}

    def check(self) -> None:
        """Ends this worker, before it takes any run, if its tole could not do one."""
        try:
            code = subprocess.call([*self.command, "--check"], env=self.env)
        except OSError as error:
            fail(f"cannot start tole: {error}; put it on the PATH, or name it in TOLE")
        if code:
            sys.exit(code)

    async def advance(self, run: str, order: Json) -> Json:
        """Takes the run to its next stop. An exception means that it is worth trying again."""
        pipe = asyncio.subprocess.PIPE
        session = f"--session={full_id(run)}"
        tole = await asyncio.create_subprocess_exec(
            *self.command, session, "--tethered", stdin=pipe, stdout=pipe, env=self.env
        )
        assert tole.stdin and tole.stdout
        try:
            tole.stdin.write(json.dumps(order, default=repr).encode() + b"\n")
            reply = await tole.stdout.read()
            await tole.wait()
        finally:
            # tole stops when this closes, so it outlives neither a cancelled run nor this worker.
            tole.stdin.close()
        report: Json = json.loads(reply or "{}")
        if tole.returncode:
            raise RuntimeError(report.get("error", f"tole ended with {tole.returncode}"))
        return report


def arguments(description: "str | None") -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("run", help="the run's id")
        return added

    serve = commands.add_parser("serve", help="work on runs until stopped")
    serve.add_argument("--store", default="postgres", help="all workers must share it")
    serve.add_argument("flags", nargs="*", help="for tole, after --, such as --allow RULE")
    command("start", "begin a run").add_argument("--input", type=json_value, default={})
    command("status", "print where a run last stopped")
    command("result", "wait for a run's end, and print it")
    signal = command("signal", "answer a gate")
    signal.add_argument("signal")
    signal.add_argument("--payload", type=json_value, default={})
    settle = command("settle", "say what to make of a call whose outcome is unknown")
    choices = settle.add_mutually_exclusive_group(required=True)
    choices.add_argument("--retry", action="store_true", help="make the call again")
    choices.add_argument("--result", type=json_value, default=argparse.SUPPRESS)
    choices.add_argument("--fail", action="store_true", help="end the run")
    command("resume", "look at a waiting run again, after a person worked on it with tole")
    return parser.parse_args()


def json_value(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None
    return value


def order_for(args: argparse.Namespace, report: Json) -> Json:
    """The order that `signal`, `settle` or `resume` sends to a run with this last report."""
    if report["outcome"] in ("done", "failed"):
        fail(f"the run has ended: {report['text']}")
    if args.command == "resume":
        return RESUME
    if args.command == "signal":
        return {"order": "signal", "signal": args.signal, "payload": args.payload}
    if report.get("stop", {}).get("reason") != "unknown":
        fail(f"no call waits to be settled: {report['text']}")
    choice = {"choice": "retry" if args.retry else "fail"}
    if "result" in args:
        choice = {"choice": "result", "result": args.result}
    return {"order": "settle", **choice, "call": report["stop"]["call"]}


def stamped(order: Any, report: Json) -> Json:
    """Ties a signal to the present stop, so that delivering it twice answers only one gate."""
    if isinstance(order, dict) and order.get("order") in ("signal", "settle", "resume"):
        return {**order, "seen": report["seen"]} if order["order"] == "signal" else order
    return {"order": "unknown"}


def running() -> Json:
    """The report of a run that has not stopped since its last order."""
    return {"outcome": "running", "text": "it is running, or waits for a worker"}


def show(report: Json) -> NoReturn:
    print(json.dumps(report))
    sys.exit(EXIT_CODES.get(report["outcome"], 4))


def fail(message: str) -> NoReturn:
    sys.exit("error: " + "".join(c if c.isprintable() else " " for c in message))
