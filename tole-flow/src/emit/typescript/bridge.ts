// Running tole, for the workers of all engines.
// Written by `tole flow emit`, which leaves this file alone once it is edited.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Server } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

import { messageOf } from "./orders.js";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const ENGINE_VARIABLE = /^(DBOS_|INNGEST_|CLOUDFLARE_|TOLE_BRIDGE_)/;

export const FLOW = JSON.parse(readFileSync(join(HERE, "flow.json"), "utf8").trimStart()) as {
  name: string;
  pipeline: string;
};
export const QUEUE = `tole-${FLOW.name}`;

/** A run's name in tole, and its id on an engine that other flows may share. */
export function fullId(run: string): string {
  return `${FLOW.name}.${run}`;
}

/** Runs `tole flow advance`, which is safe to repeat: tole's record says what is left to do. */
export class Tole {
  private readonly advancing = new Map<string, Promise<string>>();

  constructor(
    private readonly store: string,
    private readonly flags: string[],
  ) {}

  /** Fails, before a worker takes any run, if its tole could not do one. */
  async check(): Promise<void> {
    const { code } = await this.run([...this.command(), "--check"]);
    if (code !== 0) {
      throw new Error("tole cannot run this flow");
    }
  }

  /**
   * Takes the run to its next stop. An error means that it is worth trying again.
   * An engine that has lost its connection and asks again joins the work in progress.
   */
  advance(run: string, order: string, cancel?: AbortSignal): Promise<string> {
    const key = JSON.stringify([run, order]);
    const work =
      this.advancing.get(key) ??
      this.obey(run, order, cancel).finally(() => this.advancing.delete(key));
    this.advancing.set(key, work);
    return work;
  }

  /** What `tole flow status` says of the run, or undefined if it has not begun. */
  async status(run: string): Promise<string | undefined> {
    const { code, output } = await this.run(["flow", "status", "--json", "--", fullId(run)]);
    return code === 0 ? output : undefined;
  }

  private command(): string[] {
    return ["flow", "advance", join(HERE, FLOW.pipeline), "--store", this.store, ...this.flags];
  }

  private async obey(run: string, order: string, cancel?: AbortSignal): Promise<string> {
    const words = [...this.command(), `--session=${fullId(run)}`, "--tethered"];
    const { code, output } = await this.run(words, `${order.replace(/[\r\n]/g, " ")}\n`, cancel);
    if (code !== 0) {
      const { error } = JSON.parse(output || "{}") as { error?: string };
      throw new Error(error ?? `tole ended with ${String(code)}`);
    }
    return output.trim();
  }

  private async run(words: string[], input = "", cancel?: AbortSignal) {
    // A flow's own Python has no business with the engine.
    const variables = Object.entries(process.env).filter(([name]) => !ENGINE_VARIABLE.test(name));
    const tole = spawn(process.env.TOLE ?? "tole", words, {
      env: Object.fromEntries(variables),
      stdio: ["pipe", "pipe", "inherit"],
    });
    // tole stops when its input closes, so it outlives neither a cancelled run nor this worker.
    const stop = () => tole.stdin.end();
    cancel?.addEventListener("abort", stop);
    // If tole ends before it has read its order, its exit code says why.
    tole.stdin.on("error", () => undefined).write(input);
    try {
      const [output] = await Promise.all([text(tole.stdout), once(tole, "close")]);
      return { code: tole.exitCode, output };
    } catch (error) {
      const fix = "put it on the PATH, or name it in TOLE";
      throw new Error(`cannot start tole: ${messageOf(error)}; ${fix}`, { cause: error });
    } finally {
      cancel?.removeEventListener("abort", stop);
      stop();
    }
  }
}

/** Listens on TOLE_BRIDGE_HOST, which is loopback by default, and TOLE_BRIDGE_PORT. */
export async function listen(server: Server): Promise<void> {
  const host = process.env.TOLE_BRIDGE_HOST ?? "127.0.0.1";
  const port = Number(process.env.TOLE_BRIDGE_PORT ?? 8788);
  await once(server.listen(port, host), "listening");
  console.log(`serving ${QUEUE} on ${host}:${String(port)}`);
  await once(server, "close");
}
