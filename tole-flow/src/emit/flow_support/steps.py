"""The order of work: waves, fan-outs, conditions and retries."""

import asyncio
import inspect
import json
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from .plain import plain

Json = dict[str, Any]

MODELS_AT_ONCE = 8
WAIT_SECONDS_MAX = 300
NEGATIVES = ("false", "no", "n")
REFUSALS = (
    *NEGATIVES,
    *("reject", "rejected", "deny", "denied", "decline", "declined"),
    *("refuse", "refused", "cancel", "cancelled"),
)
ABSENT = object()
EVENT_LOOP = asyncio.new_event_loop()


class FlowError(Exception):
    """The run cannot go on, and another attempt would not help."""


@dataclass
class Step:
    """One node. `inputs` and `when` are references, such as `rows.output.name`."""

    id: str
    work: Callable[[Json], Any]
    inputs: dict[str, str] = field(default_factory=dict)
    after: Sequence[str] = ()
    when: "str | None" = None
    fan_out: "str | None" = None
    asks_model: bool = False


class Run:
    """The outputs so far. A node that was skipped has none."""

    def __init__(self, run_input: Json) -> None:
        self.input = run_input
        self.outputs: Json = {}

    def wave(self, *steps: Step) -> None:
        """Runs the ordinary steps, and then each fan-out."""
        wanted = [step for step in steps if self.wants(step)]
        ordinary = [step for step in wanted if not step.fan_out]
        outputs = each([(step, self.payload(step)) for step in ordinary])
        self.outputs.update(zip([step.id for step in ordinary], outputs))
        for step in wanted:
            if step.fan_out:
                payload = self.payload(step)
                items = payload.get(step.fan_out)
                if not isinstance(items, list):
                    raise FlowError(f"`{step.id}` fans out over `{step.fan_out}`, which is no list")
                tasks = [(step, {**payload, step.fan_out: item}) for item in items]
                self.outputs[step.id] = each(tasks)

    def wants(self, step: Step) -> bool:
        if not all(earlier in self.outputs for earlier in step.after):
            return False
        return step.when is None or holds(self.get(step.when))

    def payload(self, step: Step) -> Json:
        values = {name: self.get(reference) for name, reference in step.inputs.items()}
        return {name: value for name, value in values.items() if value is not ABSENT}

    def get(self, reference: str) -> Any:
        node, part, *fields = reference.split(".")
        whole = self.input if part == "input" else self.outputs[node]
        if not fields:
            return whole
        if isinstance(whole, dict) and fields[0] in whole:
            return whole[fields[0]]
        if part == "input":
            return ABSENT
        raise FlowError(f"`{reference}` is missing from that output")


def holds(value: Any) -> bool:
    """As in Python, except that a refusal in words is a refusal."""
    if isinstance(value, str):
        return value.strip().lower() not in ("", *NEGATIVES)
    if isinstance(value, dict) and "approved" in value:
        answer = value["approved"]
        return answer not in (None, False) and str(answer).strip().lower() not in REFUSALS
    return value is not ABSENT and bool(value)


def each(tasks: list[tuple[Step, Json]]) -> list[Any]:
    """Asks the models on a few threads, and does the other tasks in order on this one."""
    pool = ThreadPoolExecutor(MODELS_AT_ONCE)
    try:
        asked = {
            n: pool.submit(perform, *task) for n, task in enumerate(tasks) if task[0].asks_model
        }
        return [asked[n].result() if n in asked else perform(*task) for n, task in enumerate(tasks)]
    finally:
        pool.shutdown(cancel_futures=True)


def perform(step: Step, payload: Json) -> Any:
    try:
        return step.work(payload)
    except Exception as error:
        raise FlowError(f"`{step.id}` failed: {type(error).__name__}: {error}") from error


def call(module_name: str, name: str, arguments: Json) -> Any:
    """Calls a function of the flow on a copy of its arguments."""
    module = import_module(module_name)
    copied = json.loads(json.dumps(arguments))
    if module_name.startswith("signatures."):
        result = getattr(module, name)().forward(getattr(module, name + "Input")(**copied))
    else:
        result = getattr(module, name)(**copied)
    if inspect.isawaitable(result):
        result = EVENT_LOOP.run_until_complete(result)
    try:
        return json.loads(json.dumps(plain(result), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise FlowError(f"its result is not usable as JSON: {error}") from error


def wait_or_raise(
    error: Exception, attempt: int, retries: int, backoff: str, classes: Sequence[str]
) -> None:
    """Waits for the next attempt, if there is to be one. No `classes` means any error."""
    names = [kind.__name__ for kind in type(error).__mro__]
    for holder in (error, getattr(error, "response", None)):
        status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
        if isinstance(status, int):
            names.append("5xx" if status >= 500 else str(status))
    is_wanted = not classes or any(name in classes for name in names)
    if attempt > retries or not is_wanted or isinstance(error, FlowError):
        raise error
    seconds = {"constant": 1, "linear": attempt}.get(backoff, 2 ** min(attempt - 1, 9))
    print(f"warning: {error!r}; trying again", file=sys.stderr)
    time.sleep(min(seconds, WAIT_SECONDS_MAX))
