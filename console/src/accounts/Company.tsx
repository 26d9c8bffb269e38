import { useQuery } from "@tanstack/react-query";
import { Eye } from "lucide-react";
import { caller } from "@/api/caller";
import { api, unwrap } from "@/api/client";
import { useStore } from "@/lib/store";
import { Badge } from "@/ui";

const SHOWN = 3;

/** Who else has this session open. */
export function Company({ id }: { id: string }) {
  const me = useStore(caller);
  const params = { path: { session_id: id } };
  const { data } = useQuery({
    queryKey: ["viewers", id],
    queryFn: () => unwrap(api.GET("/api/v1/sessions/{session_id}/viewers", { params })),
    enabled: !!me?.accounts,
    refetchInterval: 2000,
  });
  const names = data?.items.filter((name) => name !== me?.name) ?? [];
  if (names.length === 0) return null;
  return (
    <Badge tone="person">
      <Eye aria-hidden />
      <span title={names.join(", ")}>
        Also here: {names.slice(0, SHOWN).join(", ")}
        {names.length > SHOWN && ` and ${names.length - SHOWN} more`}
      </span>
    </Badge>
  );
}
