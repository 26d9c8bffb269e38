/** The page's one socket. It resumes from its cursor after sleep or a server restart. */
import { setServerTime } from "@/lib/clock";
import { coalesce } from "@/lib/coalesce";
import { withParams } from "@/lib/router";
import { Store } from "@/lib/store";
import { caller, identify } from "./caller";
import { queries, refetch, type Schema } from "./client";
import type { LiveSession } from "./session";

/** The server speaks at least every 10 s. */
const SILENCE = 25_000;
const LONGEST_RETRY = 3000;

export const disconnected = new Store(false);
/** Every pending request, in all sessions. Undefined until the server has answered. */
export const pendingRequests = new Store<Schema["ApprovalView"][] | undefined>(undefined);
/** The id of the latest alert. Undefined until the server has answered. */
export const latestAlert = new Store<number | undefined>(undefined);

let watched: LiveSession | null = null;
let socket: WebSocket | undefined;
let cursor: number | undefined;
let retry: ReturnType<typeof setTimeout> | undefined;
let failures = 0;
let heardAt = 0;

/** Any query whose key starts with "sessions" is fetched again when a session changes. */
const refreshSessions = coalesce(() => refetch(["sessions"]), 700);

/** Follow one session in full, or none. */
export function watch(session: LiveSession | null): void {
  watched = session;
  cursor = undefined;
  connect();
}

export function connect(): void {
  hangUp();
  if (caller.get() === null) return;
  const path = withParams("api/v1/live", { session: watched?.id, cursor: cursor?.toString() });
  socket = new WebSocket(new URL(path, document.baseURI.replace(/^http/, "ws")));
  socket.onmessage = ({ data }) => receive(JSON.parse(data as string) as Schema["LiveUpdate"]);
  socket.onclose = lose;
  heardAt = Date.now();
}

function receive(update: Schema["LiveUpdate"]): void {
  heardAt = Date.now();
  setServerTime(update.now_ms);
  if (update.approvals) pendingRequests.set(update.approvals);
  latestAlert.set(update.alert);
  if (update.session) watched?.apply(update.session);
  if (disconnected.get()) void queries.invalidateQueries();
  else if (update.refetch_sessions || update.sessions.length) refreshSessions();
  cursor = update.cursor;
  failures = 0;
  disconnected.set(false);
}

function lose(): void {
  hangUp();
  // The server closes the socket when a sign-in ends or its role changes.
  void identify();
  // One failure is routine after sleep, and not worth a banner.
  if (failures > 0) disconnected.set(true);
  retry = setTimeout(
    connect,
    Math.min(LONGEST_RETRY, 200 * 2 ** failures++) * (0.5 + Math.random() / 2),
  );
}

export function hangUp(): void {
  clearTimeout(retry);
  if (!socket) return;
  const old = socket;
  old.onmessage = old.onclose = null;
  if (old.readyState === WebSocket.CONNECTING) old.onopen = () => old.close();
  else old.close();
  socket = undefined;
}

// A socket can die unannounced while the machine sleeps. Timers stop then, but the date does not.
setInterval(() => socket && Date.now() - heardAt > SILENCE && lose(), 1000);

// A hidden tab's timers are slowed, so its retry may be a minute away.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && failures > 0) connect();
});
