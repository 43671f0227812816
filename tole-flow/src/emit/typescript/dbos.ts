// Runs a tole flow on DBOS, in DBOS_SYSTEM_DATABASE_URL or else TOLE_DATABASE_URL.
// Written by `tole flow emit`, which leaves this file alone once it is edited.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { DBOS, DBOSClient } from "@dbos-inc/dbos-sdk";
import pg from "pg";

import { FLOW, QUEUE, type Tole, fullId } from "./bridge.js";
import { main } from "./cli.js";
import { RESUME, RUNNING, asText, failed, messageOf, read, stamped } from "./orders.js";

const APP = QUEUE.toLowerCase();
// A waiting run goes on only under the version that began it. Change this if you change `flow`.
const VERSION = `${QUEUE}-ts-1`;
const WORKFLOW = "tole_flow";
const WATCH_MS = 2000;
const FOR_EVER = { retriesAllowed: true, maxAttempts: 1e9, intervalSeconds: 2, backoffRate: 1 };

function databaseUrl(): string {
  const url = process.env.DBOS_SYSTEM_DATABASE_URL ?? process.env.TOLE_DATABASE_URL;
  if (!url) {
    throw new Error("set TOLE_DATABASE_URL, as in postgres://USER@HOST/DATABASE");
  }
  return url;
}

async function flow(tole: Tole, run: string, start: string): Promise<string> {
  const advance = (order: string) =>
    DBOS.runStep(() => tole.advance(run, order, DBOS.stepStatus?.cancelSignal), {
      name: "advance",
      ...FOR_EVER,
    });
  let report = await advance(start);
  while (read(report).outcome === "waiting") {
    await DBOS.setEvent("status", report);
    const order = await DBOS.recv<unknown>("orders", read(report).wait_seconds);
    await DBOS.setEvent("status", RUNNING);
    report = await advance(stamped(asText(order ?? RESUME), report));
  }
  if (read(report).outcome === "failed") {
    await DBOS.setEvent("status", report);
    throw new Error(read(report).text);
  }
  return report;
}

/** Takes the lock that says this worker lives. PostgreSQL frees it when the worker dies. */
async function announce(me: string): Promise<pg.Client> {
  const database = new pg.Client({ connectionString: databaseUrl(), connectionTimeoutMillis: 1e4 });
  // The next query reports a lost connection.
  database.on("error", () => undefined);
  await database.connect();
  await database.query("SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5");
  await database.query("SET tcp_keepalives_count = 3");
  await database.query("SELECT pg_advisory_lock(hashtextextended($1, 0))", [me]);
  return database;
}

/** Has DBOS hand on the runs of dead workers, which it does not notice by itself. */
async function recoverDead(database: pg.Client, me: string): Promise<void> {
  await database.query("SELECT 1");
  const pending = (executorId?: string) =>
    DBOS.listWorkflows({
      status: "PENDING",
      applicationVersion: VERSION,
      executorId,
      loadInput: false,
      loadOutput: false,
    });
  for (const other of new Set((await pending()).map((run) => run.executorId))) {
    if (!other || other === me) {
      continue;
    }
    const lock = "SELECT pg_try_advisory_lock(hashtextextended($1, 0)) AS dead";
    const { rows } = await database.query<{ dead: boolean }>(lock, [other]);
    if (rows[0]?.dead) {
      // Read under the lock, so that no run is taken from a worker that has just recovered it.
      const runs = (await pending(other)).map((run) => run.workflowID);
      await DBOS.resumeWorkflows(runs, { queueName: QUEUE });
      await database.query("SELECT pg_advisory_unlock(hashtextextended($1, 0))", [other]);
    }
  }
}

async function serve(tole: Tole): Promise<void> {
  const me = randomUUID();
  let database: pg.Client | undefined = await announce(me);
  DBOS.registerWorkflow((run: string, start: string) => flow(tole, run, start), {
    name: WORKFLOW,
    maxRecoveryAttempts: 1e9,
  });
  DBOS.setConfig({
    name: APP,
    systemDatabaseUrl: databaseUrl(),
    applicationVersion: VERSION,
    executorID: me,
    logLevel: "warn",
    enableOTLP: false,
  });
  await DBOS.launch();
  await DBOS.registerQueue(QUEUE);
  console.log(`serving ${QUEUE}`);
  for (;;) {
    await sleep(WATCH_MS);
    try {
      database ??= await announce(me);
      await recoverDead(database, me);
    } catch (error) {
      console.error(`cannot look for dead workers: ${messageOf(error)}`);
      await database?.end();
      database = undefined;
    }
  }
}

let connected: Promise<DBOSClient> | undefined;

function client(): Promise<DBOSClient> {
  connected ??= DBOSClient.create({ systemDatabaseUrl: databaseUrl(), applicationName: APP });
  return connected;
}

async function start(run: string, order: string): Promise<void> {
  const dbos = await client();
  if (await dbos.getWorkflow(fullId(run))) {
    throw new Error("a run has this id already; choose another");
  }
  const options = { workflowName: WORKFLOW, queueName: QUEUE, appVersion: VERSION };
  await dbos.enqueue({ ...options, workflowID: fullId(run) }, run, order);
}

async function send(run: string, order: string): Promise<void> {
  await (await client()).send(fullId(run), order, "orders");
}

async function status(run: string): Promise<string> {
  const dbos = await client();
  const found = await dbos.getWorkflow(fullId(run));
  if (!found) {
    throw new Error(`${FLOW.name} has no run ${run}`);
  }
  if (found.status === "SUCCESS") {
    return asText(found.output);
  }
  const report = (await dbos.getEvent<string>(fullId(run), "status", 0)) ?? RUNNING;
  if (["ERROR", "CANCELLED"].includes(found.status) && read(report).outcome !== "failed") {
    return failed(found.error ? messageOf(found.error) : "it was cancelled");
  }
  return report;
}

await main({ serve, start, send, status });
