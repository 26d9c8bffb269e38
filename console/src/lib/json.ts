/** JSON whose large integers, such as 64-bit ids, keep every digit. */

interface RawJson {
  rawJSON?: (text: string) => object;
  isRawJSON?: (value: unknown) => boolean;
}
const { rawJSON, isRawJSON } = JSON as RawJson;

export const isUnsafe = (value: unknown): boolean =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;

/** A number too large for JavaScript becomes an object that `JSON.stringify` writes as it was. */
export const parseExact = (text: string): unknown =>
  JSON.parse(text, (_, value: unknown, context?: { source: string }) =>
    isUnsafe(value) && context && rawJSON ? rawJSON(context.source) : value,
  );

export const hasMembers = (value: unknown): value is object =>
  typeof value === "object" &&
  value !== null &&
  !isRawJSON?.(value) &&
  Object.keys(value).length > 0;
