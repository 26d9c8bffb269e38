import { Bot, Play } from "lucide-react";
import { useState } from "react";
import { useBarred } from "@/api/caller";
import { plural } from "@/lib/format";
import { Button, CodeBlock, Empty, Failure, Loading, Page, Section } from "@/ui";
import { AgentTable } from "./AgentTable";
import "./agents.css";
import { LaunchDialog } from "./LaunchDialog";
import { useAgents, useAssignees, useQueue } from "./queries";
import { QueueTable } from "./QueueTable";

export default function AgentsPage() {
  const agents = useAgents();
  const queue = useQueue().data;
  const [first] = useAssignees();
  const [launchOn, setLaunchOn] = useState<string | null>(null);
  const barred = useBarred("act");
  const launch = (
    <Button
      variant="primary"
      icon={Play}
      unavailable={barred ?? (first ? null : "No agent is on call")}
      onClick={() => setLaunchOn(first)}
    >
      Launch
    </Button>
  );
  const items = agents.data?.items;
  const connected = items?.filter((agent) => !agent.lost_ms).length ?? 0;
  return (
    <Page title="Agents" actions={launch}>
      {!!queue?.total && (
        <Section title={`${plural(queue.total, "task")} waiting`}>
          <QueueTable queue={queue} />
        </Section>
      )}
      {agents.error ? (
        <Failure error={agents.error} retry={agents.refetch} />
      ) : !items ? (
        <Loading what="agents" />
      ) : items.length > 0 ? (
        <Section title={`${plural(connected, "agent")} connected`}>
          <AgentTable agents={items} onLaunch={setLaunchOn} />
        </Section>
      ) : (
        <Empty icon={Bot} title="No agent is connected">
          <p>Put one on call, from any machine, and you can launch work on it from here.</p>
          <CodeBlock
            label="the command"
            code={`pilothouse worker my_module:agent --server ${document.baseURI}`}
          />
        </Empty>
      )}
      {launchOn !== null && <LaunchDialog assignee={launchOn} onClose={() => setLaunchOn(null)} />}
    </Page>
  );
}
