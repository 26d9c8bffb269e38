import { useEffect } from "react";
import { pendingRequests } from "@/api/live";
import { useStore } from "@/lib/store";

/** Name the browser's tab, led by the number of requests that wait for a person. */
export function useTitle(title: string): void {
  const waiting = useStore(pendingRequests)?.length;
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Pilothouse`;
  }, [title, waiting]);
}
