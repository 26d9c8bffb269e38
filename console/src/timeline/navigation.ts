import { useShortcut } from "@/lib/shortcuts";
import { select } from "@/workspace/selection";
import type { Overlay } from "./Chart";
import type { Layout, Track } from "./core/layout";
import { firstIndex } from "./core/search";
import { NONE } from "./core/table";

/** Binds the keys that move the selection. Gives the step through the listed spans. */
export function useNavigation(layout: Layout, { selection, markers, emphasised }: Overlay) {
  const { spans, order, lanes } = layout;
  const current = selection?.kind === "span" ? spans.find(selection.id) : NONE;
  const go = (span?: number) => span !== undefined && select("span", spans.get(span).key);

  function along(track: Track, step: number) {
    if (current === NONE) return go(track.at(step > 0 ? 0 : -1));
    const at = layout.position(track, current);
    const next = track[at] === current || step < 0 ? at + step : at;
    return go(track.at(next % track.length));
  }

  /** To what the neighbouring agent did at about the same time. */
  function across(step: number) {
    const from = current === NONE ? Math.min(0, -step) : lanes.indexOf(layout.laneOf(current));
    const lane = lanes.at((from + step) % lanes.length);
    const own = order.filter((span) => layout.laneOf(span) === lane);
    const at = firstIndex(
      0,
      own.length,
      (index) => !(spans.start[own[index]] < spans.start[current]),
    );
    go(own[Math.min(at, own.length - 1)]);
  }

  const step = (by: number) => along(emphasised ?? order, by);
  useShortcut("next", () => step(1));
  useShortcut("previous", () => step(-1));
  useShortcut("nextAgent", () => across(1));
  useShortcut("previousAgent", () => across(-1));
  useShortcut("nextFailure", () =>
    along(
      order.filter((span) => spans.failed(span)),
      1,
    ),
  );
  useShortcut(
    "nextIntervention",
    () => {
      const at = markers.findIndex(({ id }) => id === selection?.id);
      select("intervention", markers[(at + 1) % markers.length].id);
    },
    markers.length > 0,
  );
  return step;
}
