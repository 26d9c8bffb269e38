import { CheckCheck } from "lucide-react";
import { pendingRequests } from "@/api/live";
import { plural } from "@/lib/format";
import { useStore } from "@/lib/store";
import { Empty, Loading, Page } from "@/ui";
import { RequestList } from "./RequestList";

export function InboxPage() {
  const requests = useStore(pendingRequests);
  const waiting = !!requests?.length && (
    <span className="faint">{plural(requests.length, "request")} waiting</span>
  );
  return (
    <Page title="Inbox" narrow actions={waiting}>
      {!requests ? (
        <Loading what="requests" />
      ) : requests.length > 0 ? (
        <RequestList requests={requests} place="inbox" />
      ) : (
        <Empty icon={CheckCheck} title="Nothing needs you">
          <p>
            Approvals, questions and budget top-ups from every session arrive here. The tab's title
            shows how many are waiting.
          </p>
        </Empty>
      )}
    </Page>
  );
}

export function PendingCount() {
  const waiting = useStore(pendingRequests)?.length;
  return !!waiting && <span className="rail-badge">{waiting}</span>;
}
