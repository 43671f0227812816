// The Cloudflare Workflow of a tole flow, and the Worker that starts and signals its runs.
// Written by `tole flow emit`, which leaves this file alone once it is edited.

import { WorkflowEntrypoint, type WorkflowEvent, type WorkflowStep } from "cloudflare:workers";

import { RESUME, RUNNING, asText, failed, messageOf, read, stamped } from "./orders.js";

interface Env {
  FLOW: Workflow<Start>;
  /** Each run's last report. A Workflow shows nothing of its own until it ends. */
  REPORTS: KVNamespace;
  TOLE_BRIDGE_URL: string;
  TOLE_BRIDGE_TOKEN?: string;
}

interface Start {
  order: string;
}

const PATIENT = {
  retries: { limit: 10_000, delay: "5 seconds", backoff: "constant" },
  timeout: "30 minutes",
} as const;

export class Flow extends WorkflowEntrypoint<Env, Start> {
  override async run(event: WorkflowEvent<Start>, step: WorkflowStep): Promise<string> {
    const run = event.instanceId;
    let report = await step.do("start", PATIENT, () => this.advance(run, event.payload.order));
    // Each step needs a name of its own.
    for (let stop = 1; read(report).outcome === "waiting"; stop++) {
      const timeout = Math.max(1000, Math.ceil((read(report).wait_seconds ?? 0) * 1000));
      const order = await step.waitForEvent(`wait ${String(stop)}`, { type: "order", timeout }).then(
        (received) => stamped(asText(received.payload), report),
        // A wait that times out throws.
        () => RESUME,
      );
      report = await step.do(`advance ${String(stop)}`, PATIENT, () => this.advance(run, order));
    }
    if (read(report).outcome === "failed") {
      throw new Error(read(report).text);
    }
    return report;
  }

  private async advance(run: string, order: string): Promise<string> {
    const response = await fetch(new URL(`/advance/${run}`, this.env.TOLE_BRIDGE_URL), {
      method: "POST",
      headers: { authorization: `Bearer ${this.env.TOLE_BRIDGE_TOKEN ?? ""}` },
      body: order,
    });
    const report = await response.text();
    if (!response.ok) {
      throw new Error(`the bridge says: ${report}`);
    }
    await this.env.REPORTS.put(run, report);
    return report;
  }
}

async function isAuthorized(request: Request, token?: string): Promise<boolean> {
  const digest = (secret: string) =>
    crypto.subtle.digest("SHA-256", new TextEncoder().encode(secret));
  const given = await digest(request.headers.get("authorization") ?? "");
  return !!token && crypto.subtle.timingSafeEqual(given, await digest(`Bearer ${token}`));
}

async function status(env: Env, run: string, instance: WorkflowInstance): Promise<string> {
  const { status, output, error } = await instance.status();
  if (status === "complete") {
    return asText(output);
  }
  const report = (await env.REPORTS.get(run)) ?? RUNNING;
  if (["errored", "terminated"].includes(status) && read(report).outcome !== "failed") {
    return failed(error?.message ?? "it was cancelled");
  }
  return report;
}

async function answer(request: Request, env: Env): Promise<[number, string]> {
  if (!(await isAuthorized(request, env.TOLE_BRIDGE_TOKEN))) {
    return [401, "the token is wrong"];
  }
  const run = /^\/runs\/(\w[\w-]{0,99})$/.exec(new URL(request.url).pathname)?.[1];
  if (run === undefined) {
    return [404, "a run's id has up to 100 letters, digits, `_` and `-`"];
  }
  const body = await request.text();
  const instance = await env.FLOW.get(run).catch(() => undefined);
  if (request.method === "PUT") {
    if (instance) {
      return [409, "a run has this id already; choose another"];
    }
    await env.FLOW.create({ id: run, params: { order: body } });
    return [201, ""];
  }
  if (!instance) {
    return [404, `the flow has no run ${run}`];
  }
  if (request.method === "POST") {
    await instance.sendEvent({ type: "order", payload: body });
    return [202, ""];
  }
  return [200, await status(env, run, instance)];
}

export default {
  async fetch(request, env) {
    const [status, body] = await answer(request, env).catch(
      (error: unknown): [number, string] => [500, messageOf(error)],
    );
    return new Response(body, { status });
  },
} satisfies ExportedHandler<Env>;
