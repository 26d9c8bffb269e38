/** Every key of the console. The help, the settings and the palette are all drawn from here. */
import { useEffect, useEffectEvent } from "react";
import { preference } from "./store";

/** Keys are `KeyboardEvent.key` values; "Ctrl+" also means ⌘. */
export const SHORTCUTS = {
  palette: { group: "Anywhere", keys: ["Ctrl+k"], label: "Go to a session or run a command" },
  find: { group: "Anywhere", keys: ["/"], label: "Search this page" },
  next: { group: "Anywhere", keys: ["j"], label: "Next item" },
  previous: { group: "Anywhere", keys: ["k"], label: "Previous item" },
  sessions: { group: "Anywhere", keys: ["g"], label: "Go to sessions" },
  inbox: { group: "Anywhere", keys: ["i"], label: "Go to the inbox" },
  theme: { group: "Anywhere", keys: ["T"], label: "Switch between light and dark" },
  help: { group: "Anywhere", keys: ["?"], label: "Show the keys" },

  steer: { group: "Session", keys: ["s"], label: "Write a steer" },
  pause: { group: "Session", keys: ["p"], label: "Pause or resume" },
  cancel: { group: "Session", keys: ["X"], label: "Cancel the run" },
  nextView: { group: "Session", keys: ["v"], label: "Next view" },
  previousView: { group: "Session", keys: ["V"], label: "Previous view" },
  inspector: { group: "Session", keys: ["\\"], label: "Show or hide the inspector" },
  note: { group: "Session", keys: ["n"], label: "Write a note on the selection" },
  deselect: { group: "Session", keys: ["Escape"], label: "Clear the selection" },

  zoomIn: { group: "Timeline", keys: ["+", "="], label: "Zoom in" },
  zoomOut: { group: "Timeline", keys: ["-"], label: "Zoom out" },
  panLeft: { group: "Timeline", keys: ["ArrowLeft"], label: "Pan left" },
  panRight: { group: "Timeline", keys: ["ArrowRight"], label: "Pan right" },
  fit: { group: "Timeline", keys: ["f"], label: "Fit the whole session" },
  zoomToSelection: { group: "Timeline", keys: ["z"], label: "Zoom to the selection" },
  follow: { group: "Timeline", keys: ["l"], label: "Follow live" },
  nextFailure: { group: "Timeline", keys: ["e"], label: "Next failure" },
  nextIntervention: { group: "Timeline", keys: ["d"], label: "Next drift or intervention" },
  nextAgent: { group: "Timeline", keys: ["]"], label: "Next agent" },
  previousAgent: { group: "Timeline", keys: ["["], label: "Previous agent" },
  criticalPath: { group: "Timeline", keys: ["c"], label: "Show the critical path" },
  idle: { group: "Timeline", keys: ["w"], label: "Collapse idle time" },
  steps: { group: "Timeline", keys: ["t"], label: "Make room for the list of steps" },

  previousRevision: { group: "Plan", keys: [","], label: "Earlier revision" },
  nextRevision: { group: "Plan", keys: ["."], label: "Later revision" },
  rewind: { group: "Plan", keys: ["r"], label: "Rewind to the selected task" },

  approve: { group: "Requests", keys: ["A"], label: "Approve, or write the answer" },
  edit: { group: "Requests", keys: ["E"], label: "Edit the arguments" },
  reject: { group: "Requests", keys: ["R"], label: "Reject" },
} satisfies Record<string, { group: string; keys: string[]; label: string }>;

export type Shortcut = keyof typeof SHORTCUTS;

/** People who dictate, or who mistype, can turn off the keys that need no Ctrl. */
export const singleKeys = preference<"on" | "off">("single-keys", "on");

const handlers = new Map<Shortcut, () => void>();

/** What can be done on the current page. */
export const availableShortcuts = (): [Shortcut, () => void][] => [...handlers];

/** Give a shortcut its meaning while the component is mounted and `enabled`. */
export function useShortcut(name: Shortcut, handler: () => void, enabled = true): void {
  const latest = useEffectEvent(handler);
  useEffect(() => {
    if (!enabled) return;
    const run = () => latest();
    handlers.set(name, run);
    return () => {
      if (handlers.get(name) === run) handlers.delete(name);
    };
  }, [name, enabled]);
}

const GLYPHS: Record<string, string> = { ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

/** A shortcut's first key, as it is printed. */
export function keyName(name: Shortcut): string {
  const [key] = SHORTCUTS[name].keys;
  if (key.startsWith("Ctrl+")) {
    return `${navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl"} ${key.slice(5).toUpperCase()}`;
  }
  return GLYPHS[key] ?? (/^[A-Z]$/.test(key) ? `Shift ${key}` : key.toUpperCase());
}

function pressed(event: KeyboardEvent): string {
  if ((event.ctrlKey || event.metaKey) && !event.altKey) return `Ctrl+${event.key}`;
  if (!/^[a-z]$/i.test(event.key)) return event.key;
  // Caps Lock must not turn a harmless letter into Approve.
  return event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  const key = pressed(event);
  // Alt with an arrow is the browser's; with a symbol it is how some keyboards type it.
  if (event.altKey && key.length > 1) return;
  if (!key.startsWith("Ctrl+")) {
    const field = (event.target as Element).closest<HTMLElement>("input, textarea, select");
    if (field && key === "Escape") {
      // Leave the field, without the browser's emptying of a search box.
      event.preventDefault();
      field.blur();
    }
    if (field || singleKeys.get() === "off") return;
  }
  for (const [name, run] of handlers) {
    if (!SHORTCUTS[name].keys.includes(key)) continue;
    event.preventDefault();
    // A held key would go on to answer the next request, unread.
    if (!event.repeat || SHORTCUTS[name].group !== "Requests") run();
    return;
  }
});
