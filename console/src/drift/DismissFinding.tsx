import { useMutation } from "@tanstack/react-query";
import { useBarred } from "@/api/caller";
import { api, queries, unwrap } from "@/api/client";
import { Button, ErrorText } from "@/ui";
import { useSession } from "@/workspace/context";

/** Calls one of this session's findings a false alarm. */
export function DismissFinding({ findingId }: { findingId: string }) {
  const { id } = useSession();
  const params = { path: { session_id: id, finding_id: findingId } };
  const dismiss = useMutation({
    mutationFn: () =>
      unwrap(api.POST("/api/v1/sessions/{session_id}/findings/{finding_id}/dismiss", { params })),
    onSuccess: () => queries.invalidateQueries({ queryKey: ["session", id] }),
  });
  return (
    <>
      <ErrorText error={dismiss.error} />
      <Button
        variant="quiet"
        label="A false alarm: stop acting on it"
        unavailable={useBarred("act")}
        disabled={dismiss.isPending}
        onClick={() => dismiss.mutate()}
      >
        Dismiss
      </Button>
    </>
  );
}
