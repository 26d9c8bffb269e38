import { Play } from "lucide-react";
import { useState } from "react";
import { useBarred } from "@/api/caller";
import type { Schema } from "@/api/client";
import { count, label } from "@/lib/format";
import { Link, sessionPath } from "@/lib/router";
import { Ago, Badge, Button, Elapsed, KindIcon, Status } from "@/ui";

type Agent = Schema["AgentView"];

const FIRST_ROWS = 100;

export function AgentTable(props: { agents: Agent[]; onLaunch: (name: string) => void }) {
  const [all, setAll] = useState(false);
  const shown = all ? props.agents : props.agents.slice(0, FIRST_ROWS);
  return (
    <div className="card agent-table">
      <table aria-label="Agents">
        <thead>
          <tr>
            <th data-width="name">Agent</th>
            <th>Doing</th>
            <th data-width="short">Slots</th>
            <th data-width="short">Connected</th>
            <th data-width="icon">
              <span className="unseen">Launch</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {shown.map((agent) => (
            <Row key={agent.id} agent={agent} onLaunch={props.onLaunch} />
          ))}
        </tbody>
      </table>
      {shown.length < props.agents.length && (
        <Button variant="quiet" onClick={() => setAll(true)}>
          Show all {count(props.agents.length)}
        </Button>
      )}
    </div>
  );
}

function Row({ agent, onLaunch }: { agent: Agent; onLaunch: (name: string) => void }) {
  const barred = useBarred("act");
  const onCall = agent.kind !== "observed" && !agent.lost_ms;
  const about = [label(agent.kind), agent.framework, agent.place].filter(Boolean).join(" · ");
  return (
    <tr>
      <td>
        <div className="row">
          <strong className="clip">{agent.name}</strong>
          {agent.groups.map((group) => (
            <Badge key={group}>{group}</Badge>
          ))}
        </div>
        <div className="faint clip" title={about}>
          {about}
        </div>
      </td>
      <td>
        {agent.work.length === 0 && <span className="faint">Idle</span>}
        <ul className="stack">
          {agent.work.map((work) => (
            <Work key={work.run_id + work.task_id + work.started_ms} work={work} agent={agent} />
          ))}
        </ul>
      </td>
      <td>{onCall && `${agent.work.length} of ${agent.slots}`}</td>
      <td className="faint">
        {agent.lost_ms && "Lost "}
        <Ago time={agent.lost_ms ?? agent.connected_ms} />
      </td>
      <td>
        {onCall && (
          <Button
            variant="quiet"
            icon={Play}
            unavailable={barred}
            label={`Launch on ${agent.name}`}
            onClick={() => onLaunch(agent.name)}
          />
        )}
      </td>
    </tr>
  );
}

function Work({ work, agent }: { work: Schema["WorkView"]; agent: Agent }) {
  return (
    <li className="row">
      <Status status={work.status} />
      <Link className="clip" to={sessionPath(work.session_id)}>
        {work.title || work.session_id}
      </Link>
      <span className="agent-time">
        <Elapsed start={work.started_ms} end={agent.lost_ms} />
      </span>
      {work.call_kind && work.call_started_ms && (
        <span className="row faint agent-call">
          <KindIcon kind={work.call_kind} />
          <span className="clip">{work.call}</span>
          <span className="agent-time">
            <Elapsed start={work.call_started_ms} />
          </span>
        </span>
      )}
    </li>
  );
}
