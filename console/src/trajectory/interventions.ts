import { api, type Schema, unwrap } from "@/api/client";
import type { Tone } from "@/ui";
import { useSessionQuery } from "@/workspace/context";

export type Intervention = Schema["Intervention"];

const none: Intervention[] = [];

export const useInterventionsQuery = () =>
  useSessionQuery(["interventions"], (session_id) =>
    unwrap(
      api.GET("/api/v1/sessions/{session_id}/interventions", {
        params: { path: { session_id }, query: { limit: 100_000 } },
      }),
    ),
  );

/** Oldest first, kept current. The array stays the same until one of them changes. */
export const useInterventions = (): Intervention[] => useInterventionsQuery().data?.items ?? none;

/** Magenta for what people did; amber and red only for trouble and for what waits. */
export function interventionTone({ source, severity, state }: Intervention): Tone {
  if (source === "user") return "person";
  if (state === "pending") return "warn";
  if (source === "rule") return "live";
  if (state === "dismissed" || severity === "info") return "neutral";
  return severity === "critical" ? "bad" : "warn";
}
