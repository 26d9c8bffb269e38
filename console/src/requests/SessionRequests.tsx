import { pendingRequests } from "@/api/live";
import { useStore } from "@/lib/store";
import { useLive } from "@/workspace/context";
import { RequestList } from "./RequestList";

/** What this session is waiting for, above the inspector. */
export function SessionRequests() {
  const { id } = useLive();
  const requests = useStore(pendingRequests)?.filter((request) => request.session_id === id);
  return !!requests?.length && <RequestList requests={requests} place="session" />;
}
