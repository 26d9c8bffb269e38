import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { api, unwrap } from "@/api/client";
import type { paths } from "@/api/schema.gen";

export type SessionFilter = NonNullable<paths["/api/v1/sessions"]["get"]["parameters"]["query"]>;

/** Sessions in the server's order, kept current. The search waits for a pause in typing. */
export function useSessions(wanted: SessionFilter) {
  const [q, setQ] = useState(wanted.q);
  useEffect(() => {
    const timer = setTimeout(() => setQ(wanted.q), 150);
    return () => clearTimeout(timer);
  }, [wanted.q]);

  const filter = { ...wanted, q };
  const query = useInfiniteQuery({
    queryKey: ["sessions", "list", filter],
    queryFn: ({ pageParam: cursor }) =>
      unwrap(api.GET("/api/v1/sessions", { params: { query: { ...filter, cursor } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    placeholderData: keepPreviousData,
  });
  const pages = query.data?.pages;
  // A session whose rank changed between two pages is on both.
  const sessions = useMemo(
    () => [
      ...new Map(pages?.flatMap((page) => page.items).map((item) => [item.id, item])).values(),
    ],
    [pages],
  );
  return {
    query,
    sessions,
    settled: q === wanted.q && !query.isPending && !query.isPlaceholderData,
  };
}
