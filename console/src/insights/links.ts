import { withParams } from "@/lib/router";

const LABEL = "label:";

export type Period = readonly [since: number, until: number];

export const nounOf = (by: string): string =>
  by.startsWith(LABEL) ? by.slice(LABEL.length) : by.replace("_", " ");

export const groupName = (name: string): string => name || "Unnamed";

/** The session list for a period, narrowed by other parameters of that list. */
export const sessionsIn = ([since, until]: Period, filter: Record<string, string> = {}): string =>
  withParams("/sessions", {
    ...filter,
    since: new Date(since).toISOString(),
    until: new Date(until).toISOString(),
  });

/** Narrows the session list to a group, or to a `cause` of errors. */
export function groupFilter(by: string, name: string): Record<string, string> {
  if (by.startsWith(LABEL)) return { label: `${nounOf(by)}:${name}` };
  return ["agent", "tool", "model"].includes(by) ? { [by]: name } : { having: `${by}:${name}` };
}
