import { isUnsafe } from "@/lib/json";

export type Fields = Record<string, unknown>;

/** A value as it is edited: a string as itself, and anything else as JSON. */
export const editable = (value: unknown): string =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

/** Only the fields that were changed. Throws, naming the field, if one is no longer JSON. */
export function changedFields(original: Fields, typed: Record<string, string>): Fields {
  const changed = Object.entries(typed).filter(([name, text]) => text !== editable(original[name]));
  return Object.fromEntries(
    changed.map(([name, text]) => [
      name,
      typeof original[name] === "string" ? text : parse(name, text),
    ]),
  );
}

function parse(name: string, text: string): unknown {
  try {
    return JSON.parse(text, (_, value: unknown) => {
      if (isUnsafe(value)) {
        throw new RangeError("a number is too large for a browser to send exactly");
      }
      return value;
    });
  } catch (error) {
    throw new Error(`"${name}" must be JSON: ${(error as Error).message}`, { cause: error });
  }
}
