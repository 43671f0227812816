// A Workflow cannot start a process, so it calls this bridge to tole. The other commands talk to
// the Worker in workflow.ts, at TOLE_WORKER_URL. Both demand TOLE_BRIDGE_TOKEN.
// Written by `tole flow emit`, which leaves this file alone once it is edited.

import { createHash, timingSafeEqual } from "node:crypto";
import { type IncomingMessage, createServer } from "node:http";
import { text } from "node:stream/consumers";

import { type Tole, listen } from "./bridge.js";
import { main } from "./cli.js";
import { messageOf } from "./orders.js";

const TOKEN_CHARS_MIN = 16;
const ORDER_BYTES_MAX = 2 << 20;

function authorization(): string {
  const token = process.env.TOLE_BRIDGE_TOKEN ?? "";
  if (token.length < TOKEN_CHARS_MIN) {
    throw new Error("set TOLE_BRIDGE_TOKEN to a secret of 16 characters or more");
  }
  return `Bearer ${token}`;
}

async function answer(tole: Tole, request: IncomingMessage): Promise<[number, string]> {
  const digest = (secret = "") => createHash("sha256").update(secret).digest();
  if (!timingSafeEqual(digest(request.headers.authorization), digest(authorization()))) {
    return [401, "the token is wrong"];
  }
  const run = /^\/advance\/([\w-]+)$/.exec(request.url ?? "")?.[1];
  if (request.method !== "POST" || run === undefined) {
    return [404, "POST an order to /advance/RUN"];
  }
  if (!(Number(request.headers["content-length"]) <= ORDER_BYTES_MAX)) {
    return [413, "an order needs a Content-Length of 2 MiB at most"];
  }
  // Nothing ties tole to the request, so a dropped connection does not interrupt it.
  return [200, await tole.advance(run, await text(request))];
}

async function serve(tole: Tole): Promise<void> {
  authorization();
  const server = createServer((request, response) => {
    void answer(tole, request)
      .catch((error: unknown): [number, string] => [503, messageOf(error)])
      .then(([code, body]) => response.writeHead(code).end(body));
  });
  await listen(server);
}

async function askWorker(method: string, run: string, body?: string): Promise<string> {
  const worker = process.env.TOLE_WORKER_URL ?? "http://127.0.0.1:8787";
  const url = new URL(`/runs/${encodeURIComponent(run)}`, worker);
  const headers = { authorization: authorization() };
  const response = await fetch(url, { method, headers, body }).catch((error: unknown) => {
    throw new Error(`cannot reach ${worker}; check TOLE_WORKER_URL`, { cause: error });
  });
  const answered = await response.text();
  if (!response.ok) {
    throw new Error(answered);
  }
  return answered;
}

await main({
  serve,
  start: (run, order) => askWorker("PUT", run, order),
  send: (run, order) => askWorker("POST", run, order),
  status: (run) => askWorker("GET", run),
});
