// Runs a tole flow on Inngest. INNGEST_EVENT_KEY, INNGEST_SIGNING_KEY and Inngest's other settings
// name the server.
// Written by `tole flow emit`, which leaves this file alone once it is edited.
//
// Inngest drops an event that nothing waits for yet. So no function waits for one: each order starts
// a function of its own, and tole's record is what they share.

import { setTimeout as sleep } from "node:timers/promises";

import { Inngest } from "inngest";
import { createServer } from "inngest/node";

import { FLOW, QUEUE, Tole, fullId, listen } from "./bridge.js";
import { main } from "./cli.js";
import { RESUME, asText, kindOf, read, stamped } from "./orders.js";

const EVENT = `${QUEUE}/order`;
/** How long a command waits for a run that was just started to show in the record. */
const BEGIN_SECONDS = 20;

const inngest = new Inngest({ id: QUEUE, checkpointing: false });

async function serve(tole: Tole): Promise<void> {
  const obey = inngest.createFunction(
    {
      id: "order",
      triggers: [{ event: EVENT }],
      concurrency: { limit: 1, key: "event.data.run" },
      retries: 20,
    },
    async ({ event, step }) => {
      const data = event.data as { run: string; order: unknown };
      const advance = (name: string, order: string) =>
        step.run(name, () => tole.advance(data.run, order));
      let order = asText(data.order);
      if (kindOf(order) !== "start") {
        order = stamped(order, await advance("look", RESUME));
      }
      let report = await advance("obey", order);
      for (let stop = 1; read(report).stop?.reason === "gate"; stop++) {
        const seconds = Math.ceil(read(report).wait_seconds ?? 1);
        await step.sleep(`wait ${String(stop)}`, seconds * 1000);
        report = await advance(`look ${String(stop)}`, RESUME);
      }
      return report;
    },
  );
  await listen(createServer({ client: inngest, functions: [obey] }));
}

async function start(run: string, order: string): Promise<void> {
  await inngest.send({ id: fullId(run), name: EVENT, data: { run, order } });
}

async function send(run: string, order: string): Promise<void> {
  await inngest.send({ name: EVENT, data: { run, order } });
}

/** Inngest keeps no state of a run, so this reads tole's record. */
async function status(run: string): Promise<string> {
  for (let waited = 0; waited < BEGIN_SECONDS; waited++) {
    const found = await new Tole("", []).status(run);
    if (found !== undefined) {
      const { outcome } = JSON.parse(found) as { outcome: string | null };
      // The first `outcome` in the text is the run's own.
      const stated = outcome ? found : found.replace(/"outcome": ?null/, '"outcome":"running"');
      return `{"text":${JSON.stringify(outcome ?? "running")},${stated.trim().slice(1)}`;
    }
    await sleep(1000);
  }
  throw new Error(`${FLOW.name} has no run ${run}; if tole refused its input, the worker says why`);
}

await main({ serve, start, send, status });
