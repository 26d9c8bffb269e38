/** Browsers read "." and ".." as steps even when percent-encoded, so those get "=" in front. */
export const toSegment = (id: string): string =>
  /^\.\.?$/.test(id) ? `=${id}` : encodeURIComponent(id);

export const fromSegment = (segment: string): string =>
  /^=\.\.?$/.test(segment) ? segment.slice(1) : decodeURIComponent(segment);
