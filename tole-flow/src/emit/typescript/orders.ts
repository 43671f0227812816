// Orders to tole, and its reports.
// Written by `tole flow emit`, which leaves this file alone once it is edited.
//
// Both travel through an engine as JSON text. Parsing them on the way would round large integers,
// and turn 1.0 into 1.

/** The part of a report that an engine acts on. */
export interface Report {
  outcome: "done" | "failed" | "waiting" | "running";
  text: string;
  seen?: number;
  wait_seconds?: number;
  stop?: { reason: string; call?: string } | null;
}

export const RESUME = JSON.stringify({ order: "resume" });

/** The report of a run that has not stopped since its last order. */
export const RUNNING = JSON.stringify({
  outcome: "running",
  text: "it is running, or waits for a worker",
});

export function read(report: string): Report {
  return JSON.parse(report) as Report;
}

export function failed(text: string): string {
  return JSON.stringify({ outcome: "failed", text });
}

/** The object `json` with one more field, whose value is JSON text too. */
export function withField(json: string, name: string, value: string): string {
  return `${json.trimEnd().slice(0, -1)},${JSON.stringify(name)}:${value}}`;
}

/** An order as text, also if another program sent it as an object. */
export function asText(order: unknown): string {
  return typeof order === "string" ? order : JSON.stringify(order ?? null);
}

export function kindOf(order: string): unknown {
  try {
    return (JSON.parse(order) as { order?: unknown }).order;
  } catch {
    return undefined;
  }
}

/** Ties a signal to the present stop, so that delivering it twice answers only one gate. */
export function stamped(order: string, report: string): string {
  switch (kindOf(order)) {
    case "signal":
      return withField(order, "seen", String(read(report).seen));
    case "settle":
    case "resume":
      return order;
    default:
      return JSON.stringify({ order: "unknown" });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
