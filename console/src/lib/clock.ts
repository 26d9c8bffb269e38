import { useEffect, useReducer } from "react";

let skew = 0;

/** The server's time, in epoch milliseconds: the one clock of every view. */
export const now = (): number => Date.now() + skew;

export function setServerTime(time: number): void {
  // Less than this is the network's delay, and following it would make live bars jitter.
  if (Math.abs(time - now()) > 1000) skew = time - Date.now();
}

/** `now()`, rendering again every `interval` ms, or never if it is null. */
export function useNow(interval: number | null): number {
  const [, tick] = useReducer((ticks: number) => ticks + 1, 0);
  useEffect(() => {
    if (interval === null) return;
    const timer = setInterval(tick, interval);
    return () => clearInterval(timer);
  }, [interval]);
  return now();
}
