import { useInfiniteQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/api/client";
import { label } from "@/lib/format";
import { Ago, Badge, Button } from "@/ui";
import { Table } from "./Table";

export function Audit() {
  const log = useInfiniteQuery({
    queryKey: ["access", "audit"],
    queryFn: ({ pageParam: cursor }) =>
      unwrap(api.GET("/api/v1/audit", { params: { query: { cursor, limit: 50 } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
  });
  const entries = log.data?.pages.flatMap((page) => page.items);
  return (
    <Table
      title="Audit log"
      columns={["Who", "What", "When"]}
      error={log.error}
      rows={entries?.map(({ author, token, address, action, subject, status, time_ms }, index) => (
        <tr key={index}>
          <th scope="row">
            {author}
            <div className="faint">
              {[token && `with ${token}`, address].filter(Boolean).join(" · ")}
            </div>
          </th>
          <td>
            {label(action)}{" "}
            {status >= 400 && (
              <Badge tone="bad">
                {status < 500 ? "Refused" : "Failed"} · {status}
              </Badge>
            )}
            <div className="faint prose">{subject}</div>
          </td>
          <td className="faint">
            <Ago time={time_ms} />
          </td>
        </tr>
      ))}
    >
      {log.hasNextPage && (
        <Button variant="quiet" disabled={log.isFetching} onClick={() => void log.fetchNextPage()}>
          Show earlier entries
        </Button>
      )}
    </Table>
  );
}
