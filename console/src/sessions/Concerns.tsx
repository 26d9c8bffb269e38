import { CircleX, Compass, Hand, type LucideIcon, Unplug } from "lucide-react";
import type { Schema } from "@/api/client";
import { plural } from "@/lib/format";
import { navigate, sessionPath } from "@/lib/router";
import type { Tone } from "@/ui";

/** Whatever in a session deserves a look, each leading to it. A healthy one shows nothing. */
export function Concerns({ session }: { session: Schema["SessionSummary"] }) {
  const { id, status, pending_approvals, open_drift, error_count, dropped } = session;
  const badge = (amount: number, noun: string, tone: Tone, Icon: LucideIcon, params = {}) =>
    amount > 0 && (
      <button
        type="button"
        className="badge"
        data-tone={tone}
        onClick={() => navigate(sessionPath(id, params))}
      >
        <Icon aria-hidden />
        {plural(amount, noun)}
      </button>
    );
  // The status already tells of a first request.
  const told = status === "waiting" && pending_approvals === 1;
  return (
    <>
      {!told && badge(pending_approvals, "request", "warn", Hand)}
      {badge(open_drift, "drift finding", "warn", Compass, { view: "trajectory" })}
      {badge(error_count, "error", "bad", CircleX, { find: "error" })}
      {badge(dropped, "dropped record", "warn", Unplug)}
    </>
  );
}
