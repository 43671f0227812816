"""Runs a tole flow on DBOS, in DBOS_SYSTEM_DATABASE_URL or else TOLE_DATABASE_URL.

Written by `tole flow emit`, which leaves this file alone once it is edited.
"""

import argparse
import asyncio
import os
import sys
import time
import uuid
from typing import Any, NoReturn

import bridge
import psycopg
from bridge import Json
from dbos import DBOS, DBOSClient
from dbos import error as dbos_errors
from sqlalchemy.exc import SQLAlchemyError

APP = bridge.QUEUE.lower()
# A waiting run goes on only under the version that began it. Change this if you change `flow`.
VERSION = f"{bridge.QUEUE}-1"
WATCH_SECONDS = 2
RUNS_AT_ONCE = 16

slots = asyncio.Semaphore(RUNS_AT_ONCE)
tole: bridge.Tole


# Only an async step that is preemptible ends when its run is cancelled.
@DBOS.step(
    retries_allowed=True, max_attempts=sys.maxsize, max_interval_seconds=30, preemptible=True
)
async def advance(run: str, order: Json) -> Json:
    async with slots:
        return await tole.advance(run, order)


@DBOS.workflow(name="tole_flow", max_recovery_attempts=None)
async def flow(run_input: Any, run: "str | None" = None) -> Json:
    # A run that tole 1.0's worker began has its bare name for an id.
    run = run or str(DBOS.workflow_id)
    report = await advance(run, {"order": "start", "input": run_input})
    while report["outcome"] == "waiting":
        await DBOS.set_event_async("status", report)
        order = await DBOS.recv_async("orders", timeout_seconds=report["wait_seconds"])
        await DBOS.set_event_async("status", bridge.running())
        report = await advance(run, bridge.stamped(order or bridge.RESUME, report))
    if report["outcome"] == "failed":
        await DBOS.set_event_async("status", report)
        raise RuntimeError(report["text"])
    return report


def announce(url: str, me: str) -> psycopg.Connection[Any]:
    """Takes the lock that says this worker lives. PostgreSQL frees it when the worker dies."""
    database = psycopg.connect(url, autocommit=True, connect_timeout=10)
    database.execute("SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5")
    database.execute("SET tcp_keepalives_count = 3")
    database.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [me])
    return database


def recover_dead(database: psycopg.Connection[Any], me: str) -> None:
    """Has DBOS hand on the runs of dead workers, which it does not notice by itself."""
    database.execute("SELECT 1")
    runs = DBOS.list_workflows(
        status="PENDING", app_version=VERSION, load_input=False, load_output=False
    )
    for other in {run.executor_id for run in runs if run.executor_id} - {me}:
        free = database.execute(
            "SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [other]
        )
        if free.fetchone() == (True,):
            DBOS.recover_workflows([other])


def serve(url: str) -> NoReturn:
    me = str(uuid.uuid4())
    database = announce(url, me)
    DBOS(
        config={
            "name": APP,
            "system_database_url": url,
            "application_version": VERSION,
            "executor_id": me,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue(bridge.QUEUE)
    print(f"serving {bridge.QUEUE}", flush=True)
    while True:
        time.sleep(WATCH_SECONDS)
        try:
            database = announce(url, me) if database.closed else database
            recover_dead(database, me)
        except (psycopg.Error, SQLAlchemyError) as error:
            DBOS.logger.warning("cannot look for dead workers: %s", error)


def find(client: DBOSClient, run: str) -> str:
    """The id of this flow's run, which is its bare name if tole 1.0's worker began it."""
    for wanted in (bridge.full_id(run), run):
        found = client.list_workflows(workflow_ids=[wanted], load_input=False, load_output=False)
        if found and found[0].app_version == VERSION:
            return wanted
    bridge.fail(f"{bridge.FLOW['name']} has no run {run}")


def status(client: DBOSClient, run: str) -> Json:
    found = client.retrieve_workflow(run).get_status()
    if found.status == "SUCCESS":
        return dict(found.output or {})
    report: Json = client.get_event(run, "status", timeout_seconds=0) or bridge.running()
    if found.status in ("ERROR", "CANCELLED") and report["outcome"] != "failed":
        return {"outcome": "failed", "text": str(found.error or "it was cancelled")}
    return report


def main(args: argparse.Namespace) -> None:
    global tole
    url = os.environ.get("DBOS_SYSTEM_DATABASE_URL") or os.environ.get("TOLE_DATABASE_URL")
    if not url:
        bridge.fail("set TOLE_DATABASE_URL, as in postgres://USER@HOST/DATABASE")
    if args.command == "serve":
        tole = bridge.Tole(args.store, args.flags)
        tole.check()
        serve(url)
    client = DBOSClient(system_database_url=url, application_name=APP)
    if args.command == "start":
        client.enqueue(
            {
                "workflow_name": "tole_flow",
                "queue_name": bridge.QUEUE,
                "app_version": VERSION,
                "workflow_id": bridge.full_id(args.run),
                "workflow_id_reuse_policy": "reject",
            },
            args.input,
            args.run,
        )
        return
    run = find(client, args.run)
    if args.command == "result":
        while (report := status(client, run))["outcome"] not in ("done", "failed"):
            time.sleep(0.5)
        bridge.show(report)
    elif args.command == "status":
        bridge.show(status(client, run))
    else:
        client.send(run, bridge.order_for(args, status(client, run)), "orders")


if __name__ == "__main__":
    try:
        main(bridge.arguments(__doc__))
    except dbos_errors.DBOSWorkflowIDInUseError:
        bridge.fail("a run has this id already; choose another")
    except (dbos_errors.DBOSException, psycopg.Error, SQLAlchemyError) as error:
        cause = getattr(error, "orig", error)
        first = isinstance(cause, psycopg.errors.UndefinedTable)
        bridge.fail("start a worker first, with `serve`" if first else str(cause))
    except KeyboardInterrupt:
        # Waiting runs hold threads, which a plain exit would wait for.
        os._exit(130)
