import "./requests.css";

import { useEffect, useState } from "react";
import type { Schema } from "@/api/client";
import { count } from "@/lib/format";
import { useShortcut } from "@/lib/shortcuts";
import { Button } from "@/ui";
import { RequestCard } from "./RequestCard";

const PAGE = 30;
/** How long a card must have been in sight before the keys pass to it by themselves. */
const GLANCE = 600;

interface Props {
  requests: Schema["ApprovalView"][];
  place: "inbox" | "session";
}

/** Oldest first, so that a new request never moves one that is being read. */
export function RequestList({ requests, place }: Props) {
  const [limit, setLimit] = useState(PAGE);
  const shown = requests.toSorted((a, b) => a.requested_ms - b.requested_ms).slice(0, limit);
  const [currentId, setCurrentId] = useState<string>();
  const at = Math.max(
    0,
    shown.findIndex(({ id }) => id === currentId),
  );
  // Otherwise a key meant for a request that has just gone would answer the next one, unread.
  const { id: nextId } = shown[at];
  useEffect(() => {
    const timer = setTimeout(() => setCurrentId(nextId), GLANCE);
    return () => clearTimeout(timer);
  }, [nextId]);
  const move = (step: number) => {
    const { id } = shown[at + step] ?? shown[at];
    document.getElementById(`request-${id}`)?.focus();
  };
  useShortcut("next", () => move(1), place === "inbox");
  useShortcut("previous", () => move(-1), place === "inbox");
  return (
    <section className="requests" data-place={place} aria-label="Waiting for you">
      {shown.map((request) => (
        <RequestCard
          key={request.id}
          request={request}
          current={request.id === currentId}
          linked={place === "inbox"}
          onFocus={() => setCurrentId(request.id)}
        />
      ))}
      {requests.length > limit && (
        <Button onClick={() => setLimit(limit + PAGE)}>
          Show more ({count(requests.length - limit)} left)
        </Button>
      )}
    </section>
  );
}
