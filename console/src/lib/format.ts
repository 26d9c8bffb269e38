/** Numbers and times as people say them. Times and durations are in milliseconds. */

const pad = (value: number, digits = 2) => String(value).padStart(digits, "0");

export function duration(ms: number): string {
  if (ms <= 0) return "0 ms";
  if (ms < 0.9995) return `${Math.round(ms * 1000)} µs`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${pad(seconds % 60)}s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)}h ${pad(minutes % 60)}m`;
  return `${Math.round(minutes / (24 * 60))} days`;
}

/** Time since a session began, as a stopwatch shows it, exact to `step`. */
export function offset(ms: number, step = 1000): string {
  const decimals = Math.max(0, Math.min(6, -Math.floor(Math.log10(step / 1000) + 1e-9)));
  const [whole, fraction] = (Math.max(0, ms) / 1000).toFixed(decimals).split(".");
  const minutes = Math.floor(Number(whole) / 60);
  const lead = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`;
  return `${lead}:${pad(Number(whole) % 60)}${decimals ? `.${fraction}` : ""}`;
}

const exact = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value: number): string => exact.format(value);
export const compact = (value: number): string => (value < 10_000 ? exact : short).format(value);
export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function cost(usd: number): string {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd === 0 || usd >= 1 ? 2 : usd >= 0.1 ? 3 : 4;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

export function bytes(size: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const instant = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const dateTime = (time: number): string => instant.format(time);

export function ago(time: number, now: number): string {
  const minutes = Math.floor((now - time) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return day.format(time);
}

/** A wire name such as `not_needed` as a label: "Not needed". */
export const label = (name: string): string =>
  name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The unit of each resource that a budget can limit. */
export const UNITS: Record<string, string> = {
  tokens: "tokens",
  cost_usd: "dollars",
  model_calls: "model calls",
  tool_calls: "tool calls",
  seconds: "seconds",
};

export function amount(resource: string, value: number): string {
  if (resource === "cost_usd") return cost(value);
  if (resource === "seconds") return duration(value * 1000);
  return plural(value, UNITS[resource].slice(0, -1));
}
