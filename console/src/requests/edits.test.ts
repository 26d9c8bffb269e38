import { expect, test } from "vitest";
import { changedFields } from "./edits";

const original = { to: "ops@example.com", key: "[masked]", copies: 1, tags: ["a"] };

test("only changed fields are sent, and a string stays a string", () => {
  const typed = { to: "123", key: "[masked]", copies: "2" };
  expect(changedFields(original, typed)).toEqual({ to: "123", copies: 2 });
});

test("a field that can't be sent as typed is named", () => {
  expect(() => changedFields(original, { tags: '["a",' })).toThrow('"tags" must be JSON');
  expect(() => changedFields(original, { copies: "9007199254740993" })).toThrow("too large");
});
