import type { Layout, Track } from "./layout";
import { KINDS, NONE, STATUSES } from "./table";

/** The span with this id, else those whose name, agent, task, kind or status fits every word. */
export function findSpans({ spans, order }: Layout, text: string): Track {
  const exact = spans.find(text.trim());
  if (exact !== NONE) return [exact];
  return text
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .reduce((found, word) => {
      const has = (value: string) => value.toLowerCase().includes(word);
      const [names, kinds, statuses] = [
        spans.names.values.map(has),
        KINDS.map((kind) => kind === word),
        STATUSES.map((status) => status === word),
      ];
      return found.filter(
        (span) =>
          names[spans.name[span]] ||
          names[spans.agent[span]] ||
          names[spans.task[span]] ||
          kinds[spans.kind[span]] ||
          statuses[spans.status[span]],
      );
    }, order);
}
