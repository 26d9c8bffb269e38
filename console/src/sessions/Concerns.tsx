import { CircleX, Compass, Hand } from "lucide-react";
import type { Schema } from "@/api/client";
import { count, plural } from "@/lib/format";
import { Badge } from "@/ui";

/** Whatever in a session deserves a look. A healthy one shows nothing. */
export function Concerns({ session }: { session: Schema["SessionSummary"] }) {
  const { pending_approvals, open_drift, error_count, dropped } = session;
  return (
    <>
      {pending_approvals > Number(session.status === "waiting") && (
        <Badge tone="warn">
          <Hand aria-hidden />
          {plural(pending_approvals, "request")}
        </Badge>
      )}
      {open_drift > 0 && (
        <Badge tone="warn">
          <Compass aria-hidden />
          {plural(open_drift, "drift finding")}
        </Badge>
      )}
      {error_count > 0 && (
        <Badge tone="bad">
          <CircleX aria-hidden />
          {plural(error_count, "error")}
        </Badge>
      )}
      {dropped > 0 && <Badge tone="warn">{count(dropped)} dropped by the client</Badge>}
    </>
  );
}
