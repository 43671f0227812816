// The command line that the workers of all engines share.
// Written by `tole flow emit`, which leaves this file alone once it is edited.

import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

import { Tole } from "./bridge.js";
import { RESUME, type Report, messageOf, read, withField } from "./orders.js";

const USAGE = `usage: worker.ts COMMAND
  serve [--store STORE] [-- FLAG...]            work on runs until stopped; the flags go to tole
  start RUN [--input JSON]                      begin a run
  status RUN                                    print where a run last stopped
  result RUN                                    wait for a run's end, and print it
  signal RUN SIGNAL [--payload JSON]            answer a gate
  settle RUN --retry | --result JSON | --fail   decide about a call whose outcome is unknown
  resume RUN                                    look at a waiting run again`;
const EXIT_CODES = { done: 0, failed: 1, waiting: 4, running: 4 };
const OPTIONS = {
  store: { type: "string", default: "postgres" },
  input: { type: "string", default: "{}" },
  payload: { type: "string", default: "{}" },
  result: { type: "string" },
  retry: { type: "boolean" },
  fail: { type: "boolean" },
} as const;

/** What each engine provides. Orders and reports are JSON text. */
export interface Engine {
  serve(tole: Tole): Promise<void>;
  start(run: string, order: string): Promise<unknown>;
  send(run: string, order: string): Promise<unknown>;
  status(run: string): Promise<string>;
}

export async function main(engine: Engine): Promise<never> {
  let code = 1;
  try {
    code = await obey(engine);
  } catch (error) {
    console.error(`error: ${messageOf(error).replace(/\p{Cc}/gu, " ")}`);
  }
  await new Promise((flushed) => process.stdout.write("", flushed));
  // An engine's client may hold connections open.
  process.exit(code);
}

async function obey(engine: Engine): Promise<number> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const [command, ...words] = positionals;
  const [run, signal] = words;
  if (command === "serve") {
    const tole = new Tole(values.store, words);
    await tole.check();
    await engine.serve(tole);
  } else if (run === undefined) {
    return usage();
  } else if (command === "start") {
    await engine.start(run, order({ order: "start" }, "input", values.input));
  } else if (command === "status" || command === "result") {
    let report = await engine.status(run);
    while (command === "result" && !hasEnded(read(report))) {
      await sleep(500);
      report = await engine.status(run);
    }
    console.log(report);
    return EXIT_CODES[read(report).outcome];
  } else if (command === "resume") {
    await lastStop(engine, run);
    await engine.send(run, RESUME);
  } else if (command === "signal" && signal !== undefined) {
    await lastStop(engine, run);
    await engine.send(run, order({ order: "signal", signal }, "payload", values.payload));
  } else if (command === "settle") {
    if ([values.retry, values.fail, values.result].filter((v) => v !== undefined).length !== 1) {
      return usage();
    }
    const { stop, text } = await lastStop(engine, run);
    if (stop?.reason !== "unknown") {
      throw new Error(`no call waits to be settled: ${text}`);
    }
    const fields = { order: "settle", call: stop.call, choice: values.retry ? "retry" : "fail" };
    const settlement =
      values.result === undefined
        ? JSON.stringify(fields)
        : order({ ...fields, choice: "result" }, "result", values.result);
    await engine.send(run, settlement);
  } else {
    return usage();
  }
  return 0;
}

function usage(): number {
  console.error(USAGE);
  return 2;
}

function hasEnded({ outcome }: Report): boolean {
  return outcome === "done" || outcome === "failed";
}

async function lastStop(engine: Engine, run: string): Promise<Report> {
  const report = read(await engine.status(run));
  if (hasEnded(report)) {
    throw new Error(`the run has ended: ${report.text}`);
  }
  return report;
}

/** An order with the value of the flag `name`, as it was typed. */
function order(fields: object, name: string, json: string): string {
  try {
    JSON.parse(json.trim());
  } catch (error) {
    throw new Error(`--${name} is not JSON: ${messageOf(error)}`, { cause: error });
  }
  return withField(JSON.stringify(fields), name, json.trim());
}
