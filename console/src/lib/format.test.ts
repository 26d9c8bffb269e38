import { expect, test } from "vitest";
import { bytes, cost, duration, offset } from "./format";

test.each([
  [0.25, "250 µs"],
  [999.6, "1.0 s"],
  [5756, "5.8 s"],
  [59_990, "1m 00s"],
  [3_599_900, "1h 00m"],
  [3 * 86_400_000, "3 days"],
])("%d ms is %s", (ms, text) => expect(duration(ms)).toBe(text));

test("an offset is as exact as its step, and carries when it rounds", () => {
  expect(offset(65_000)).toBe("1:05");
  expect(offset(59_960, 100)).toBe("1:00.0");
  expect(offset(3_600_020, 20)).toBe("1:00:00.02");
});

test("a small cost is never shown as nothing", () => {
  expect([0, 0.00001, 0.0123, 1234.5].map(cost)).toEqual([
    "$0.00",
    "<$0.0001",
    "$0.0123",
    "$1,234.50",
  ]);
});

test("bytes take the nearest unit", () => {
  expect([0, 1500, 2_340_000_000].map(bytes)).toEqual(["0 B", "1.5 kB", "2.34 GB"]);
});
