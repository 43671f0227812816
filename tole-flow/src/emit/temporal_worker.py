"""Runs a tole flow on Temporal. TEMPORAL_ADDRESS and Temporal's other settings name the server.

Written by `tole flow emit`, which leaves this file alone once it is edited.
"""

import argparse
import asyncio
import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import bridge
    from bridge import Json

# A worker that is silent for this long loses its runs to another.
HEARTBEAT_TIMEOUT = timedelta(seconds=10)
RUNS_AT_ONCE = 16


class Activities:
    def __init__(self, tole: bridge.Tole) -> None:
        self.tole = tole

    @activity.defn
    async def advance(self, run: str, order: Json) -> Json:
        work = asyncio.create_task(self.tole.advance(run, order))
        try:
            while not work.done():
                activity.heartbeat()
                await asyncio.wait([work], timeout=1)
            return work.result()
        finally:
            work.cancel()


@workflow.defn(name="tole_flow")
class Flow:
    def __init__(self) -> None:
        self.name = ""
        self.orders: list[Any] = []
        self.report = bridge.running()

    @workflow.run
    async def run(self, run_input: Any, name: "str | None" = None) -> Json:
        # A run that tole 1.0's worker began has its bare name for an id.
        self.name = name or workflow.info().workflow_id
        await self.advance({"order": "start", "input": run_input})
        while self.report["outcome"] == "waiting":
            with contextlib.suppress(asyncio.TimeoutError):
                wait = self.report["wait_seconds"]
                await workflow.wait_condition(lambda: bool(self.orders), timeout=wait)
            order = self.orders.pop(0) if self.orders else bridge.RESUME
            await self.advance(bridge.stamped(order, self.report))
        if self.report["outcome"] == "failed":
            raise ApplicationError(self.report["text"], self.report, non_retryable=True)
        return self.report

    async def advance(self, order: Json) -> None:
        self.report = bridge.running()
        self.report = await workflow.execute_activity_method(
            Activities.advance,
            args=[self.name, order],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
        )

    @workflow.signal(dynamic=True)
    def gate(self, name: str, args: Sequence[RawValue]) -> None:
        """A gate's signal is the Temporal signal of the same name."""
        try:
            payload = workflow.payload_converter().from_payload(args[0].payload) if args else {}
        except (KeyError, RuntimeError):
            payload = None  # tole refuses it, and the gate goes on waiting.
        payload = None if isinstance(payload, bytes) else payload
        self.orders.append({"order": "signal", "signal": name, "payload": payload})

    @workflow.signal(name="tole.order")
    def order(self, order: Any) -> None:
        self.orders.append(order)

    @workflow.query(name="tole.status")
    def status(self) -> Json:
        return self.report


async def find(client: Client, name: str) -> WorkflowHandle[Any, Json]:
    """This flow's run, whose id is its bare name if tole 1.0's worker began it."""
    for wanted in (bridge.full_id(name), name):
        run = client.get_workflow_handle(wanted)
        try:
            if (await run.describe()).task_queue == bridge.QUEUE:
                return run
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
    bridge.fail(f"{bridge.FLOW['name']} has no run {name}")


async def result(run: WorkflowHandle[Any, Json]) -> Json:
    try:
        return await run.result()
    except WorkflowFailureError as error:
        details = error.cause.details if isinstance(error.cause, ApplicationError) else ()
        return details[0] if details else {"outcome": "failed", "text": str(error.cause)}


async def status(run: WorkflowHandle[Any, Json]) -> Json:
    if (await run.describe()).status != WorkflowExecutionStatus.RUNNING:
        return await result(run)
    return await run.query(Flow.status)


async def main(args: argparse.Namespace) -> None:
    settings = ClientConfig.load_client_connect_config()
    settings.setdefault("target_host", "localhost:7233")
    try:
        client = await Client.connect(**settings)
    except RuntimeError as error:
        bridge.fail(f"cannot reach Temporal: {error}; check TEMPORAL_ADDRESS")
    if args.command == "serve":
        tole = bridge.Tole(args.store, args.flags)
        tole.check()
        worker = Worker(
            client,
            task_queue=bridge.QUEUE,
            workflows=[Flow],
            activities=[Activities(tole).advance],
            max_concurrent_activities=RUNS_AT_ONCE,
            # An activity learns from a heartbeat that its run was cancelled.
            max_heartbeat_throttle_interval=timedelta(seconds=1),
        )
        print(f"serving {bridge.QUEUE}", flush=True)
        return await worker.run()
    if args.command == "start":
        await client.start_workflow(
            Flow.run,
            args=[args.input, args.run],
            id=bridge.full_id(args.run),
            task_queue=bridge.QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
        return None
    run = await find(client, args.run)
    if args.command == "result":
        bridge.show(await result(run))
    elif args.command == "status":
        bridge.show(await status(run))
    elif args.command == "signal":
        await run.signal(args.signal, args.payload)
    else:
        await run.signal(Flow.order, bridge.order_for(args, await status(run)))


if __name__ == "__main__":
    try:
        asyncio.run(main(bridge.arguments(__doc__)))
    except WorkflowAlreadyStartedError:
        bridge.fail("a run has this id already; choose another")
    except RPCError as error:
        bridge.fail(f"Temporal says: {error}")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
