import { useMutation } from "@tanstack/react-query";
import { Clapperboard, RotateCcw } from "lucide-react";
import { useEffect } from "react";
import { api, unwrap } from "@/api/client";
import { useServerInfo } from "@/api/server";
import { navigate, sessionPath, useAddress } from "@/lib/router";
import { useSessions } from "@/sessions/query";
import { ErrorText } from "@/ui";

export function DemoBanner() {
  return useServerInfo().data?.demo ? <Banner /> : null;
}

function Banner() {
  const { path } = useAddress();
  const start = useMutation({
    mutationFn: () => unwrap(api.POST("/api/v1/demo/start")),
    onSuccess: ({ session_id }) => navigate(sessionPath(session_id)),
  });
  return (
    <section className="banner" data-tone="live" aria-label="Demo">
      <Clapperboard aria-hidden />
      <p className="grow">
        <strong>Demo.</strong> Only the model is scripted; the runtime, the server and your controls
        are real. Try steering it.
      </p>
      <ErrorText error={start.error} />
      <button type="button" disabled={start.isPending} onClick={() => start.mutate()}>
        <RotateCcw aria-hidden />
        Run it again
      </button>
      {path === "/" && <Landing />}
    </section>
  );
}

/** A newcomer who opens the bare address lands on the latest run. */
function Landing() {
  // The list puts waiting sessions first, and one may be left from an earlier demo.
  const { sessions } = useSessions({});
  const latest = sessions.toSorted((a, b) => b.started_ms - a.started_ms).at(0)?.id;
  useEffect(() => {
    if (latest) navigate(sessionPath(latest), { replace: true });
  }, [latest]);
  return null;
}
