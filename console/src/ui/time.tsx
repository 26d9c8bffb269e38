import { useNow } from "@/lib/clock";
import { ago, dateTime, duration } from "@/lib/format";

/** How long something took or, with no end, has taken so far. */
export function Elapsed({ start, end }: { start: number; end?: number | null }) {
  const finished = end != null && end !== Infinity;
  const now = useNow(finished ? null : 200);
  // A ticking figure keeps to one unit, or it would flicker through milliseconds.
  if (!finished && now - start < 1000) return `${(Math.max(0, now - start) / 1000).toFixed(1)} s`;
  return duration((finished ? end : now) - start);
}

export function Ago({ time }: { time: number }) {
  return <time title={dateTime(time)}>{ago(time, useNow(20_000))}</time>;
}
