import { useState } from "react";
import { useShortcut } from "@/lib/shortcuts";
import { clamp } from "@/timeline/core/search";

/** The next and previous keys move through `items`, from the one at `at` (-1 for none). */
export function useStepping<T>(items: readonly T[], at: number, choose: (item: T) => void): void {
  const step = (by: number) => {
    const next = at < 0 ? (by > 0 ? 0 : items.length - 1) : clamp(at + by, 0, items.length - 1);
    choose(items[next]);
  };
  useShortcut("next", () => step(1), items.length > 0);
  useShortcut("previous", () => step(-1), items.length > 0);
}

/** The latest value that was not undefined, to show while its successor loads. */
export function useKept<T>(value: T | undefined): T | undefined {
  const [kept, setKept] = useState(value);
  if (value !== undefined && value !== kept) setKept(value);
  return value ?? kept;
}
