import { useQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/api/client";
import { useServerInfo } from "@/api/server";
import { bytes, count } from "@/lib/format";
import { singleKeys } from "@/lib/shortcuts";
import { useStore } from "@/lib/store";
import { theme } from "@/lib/theme";
import { ErrorText, Facts, Page, Segmented } from "@/ui";
import { KeyList } from "./KeyList";

export default function SettingsPage() {
  return (
    <Page title="Settings" narrow>
      <section className="setting card">
        <div className="row">
          <h2 className="grow">Theme</h2>
          <Segmented
            label="Theme"
            options={[
              ["system", "System"],
              ["light", "Light"],
              ["dark", "Dark"],
            ]}
            value={useStore(theme)}
            onChange={(value) => theme.set(value)}
          />
        </div>
      </section>
      <Server />
      <section className="setting card">
        <div className="row">
          <h2 className="grow">Single-key shortcuts</h2>
          <Segmented
            label="Single-key shortcuts"
            options={[
              ["on", "On"],
              ["off", "Off"],
            ]}
            value={useStore(singleKeys)}
            onChange={(value) => singleKeys.set(value)}
          />
        </div>
        <KeyList />
      </section>
    </Page>
  );
}

function Server() {
  const { data: server, error } = useServerInfo();
  const { data: stats } = useQuery({
    queryKey: ["sessions", "stats"],
    queryFn: () => unwrap(api.GET("/api/v1/stats")),
  });
  return (
    <section className="setting card">
      <h2>This server</h2>
      <ErrorText error={error} />
      <Facts
        items={[
          ["Version", server?.version],
          ["Database", server?.database],
          ["Storage in use", server && bytes(server.storage_bytes)],
          ["Sessions", stats && count(stats.sessions)],
          ["Spans", stats && count(stats.spans)],
          ["You act as", server?.user],
        ]}
      />
    </section>
  );
}
