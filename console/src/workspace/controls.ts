import { useMutation } from "@tanstack/react-query";
import { useBarred } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { disconnected } from "@/api/live";
import { useStore } from "@/lib/store";
import { isLive, useLive, useSession } from "./context";

const AT_RELAY = ["pause", "resume", "cancel"];

/** Sends a control. Its receipt then shows under the steer box. */
export function useControl() {
  const live = useLive();
  return useMutation({
    mutationFn: (body: Schema["ControlRequest"]) =>
      unwrap(
        api.POST("/api/v1/sessions/{session_id}/controls", {
          params: { path: { session_id: live.id } },
          body,
        }),
      ),
    onSuccess: (control) => live.record(control),
  });
}

/** Why a control can't be sent now, or null if it can. */
export function useObstacle(kind: Schema["ControlRequest"]["kind"] | "interrupt"): string | null {
  const { uncontrollable, unsteerable, runs } = useSession();
  const barred = useBarred("act");
  if (useStore(disconnected)) return "The server can't be reached.";
  if (barred) return barred;
  if (uncontrollable) return uncontrollable;
  if (unsteerable && !AT_RELAY.includes(kind)) return unsteerable;
  const reasons = runs.filter(isLive).map((run) => run.unsupported[kind]);
  return reasons.every(Boolean) ? (reasons[0] ?? null) : null;
}
