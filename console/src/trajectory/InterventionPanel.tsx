import { GitBranch, Route } from "lucide-react";
import { DismissFinding } from "@/drift/DismissFinding";
import { PanelHeader } from "@/inspector/PanelHeader";
import { SelectLink } from "@/inspector/SelectLink";
import { SpanList } from "@/inspector/SpanList";
import { count, dateTime, label } from "@/lib/format";
import { setParams } from "@/lib/router";
import { Button, CodeBlock, Facts, Loading, Section, Text } from "@/ui";
import { useSpans } from "@/workspace/context";
import { type Intervention, interventionTone, useInterventionsQuery } from "./interventions";
import { aftermath, At, EffectText, InterventionIcon, State } from "./parts";

const SOURCES = { user: "By a person", drift: "Drift", rule: "Automatic" };

export default function InterventionPanel({ id }: { id: string }) {
  const { data, isPending } = useInterventionsQuery();
  const items = data?.items ?? [];
  const item = items.find((each) => each.id === id);
  if (isPending) return <Loading what="the intervention" />;
  if (!item) {
    return (
      <>
        <PanelHeader icon={<Route aria-hidden />} kind="Intervention" title="Not found" />
        <p className="faint">This session has no such intervention.</p>
      </>
    );
  }
  const { source, agent, task_id, run_id, revision_index } = item;
  const cause = items.find((each) => each.id === item.cause_id);
  const caused = items.filter((each) => each.cause_id === id);
  const after = aftermath(item, caused);
  return (
    <>
      <PanelHeader
        icon={<InterventionIcon item={item} />}
        kind={item.kind === "approval" ? "Request" : SOURCES[source]}
        title={item.title}
      />
      {item.detail && (
        <p className="callout" data-tone={interventionTone(item)}>
          <Text>{item.detail}</Text>
        </p>
      )}
      <Facts
        items={[
          ["State", item.state && <State item={item} />],
          ["Severity", source === "drift" && label(item.severity)],
          ["Seen", item.count > 1 && `${count(item.count)} times`],
          ["Who", item.author],
          ["When", dateTime(item.time_ms)],
          ["Because of", cause && <Named item={cause} />],
          ["Agent", agent && <SelectLink kind="agent" id={agent} />],
          ["Task", task_id && <SelectLink kind="task" id={task_id} />],
        ]}
      />
      {revision_index !== null && (
        <div>
          <Button
            icon={GitBranch}
            onClick={() =>
              setParams({ view: "plan", plan: null, run: run_id, revision: String(revision_index) })
            }
          >
            Show the diff
          </Button>
        </div>
      )}
      {item.finding_id && !item.dismissed && (
        <div className="row">
          <span className="faint grow">A false alarm?</span>
          <DismissFinding findingId={item.finding_id} />
        </div>
      )}
      <Json title="Asked for" text={item.arguments_json} />
      <Json title="Changed to" text={item.edits_json} />
      <Evidence key={item.span_ids.join()} item={item} />
      {after.length > 0 && (
        <Section title="What happened next">
          <ol className="aftermath">
            {after.map((next, index) => (
              <li key={index}>
                <At time={next.time_ms} />
                <span>{"id" in next ? <Named item={next} /> : <EffectText effect={next} />}</span>
              </li>
            ))}
          </ol>
        </Section>
      )}
    </>
  );
}

const Named = ({ item }: { item: Intervention }) => (
  <SelectLink kind="intervention" id={item.id}>
    {item.title}
  </SelectLink>
);

/** Shown as it was sent, since parsing would round a large integer. */
const Json = ({ title, text }: { title: string; text: string }) =>
  text.length > 2 && (
    <Section title={title}>
      <CodeBlock code={text} label={title.toLowerCase()} />
    </Section>
  );

function Evidence({ item }: { item: Intervention }) {
  const { spans } = useSpans().layout;
  const cited = new Set(item.span_ids.map((id) => spans.find(id)));
  const title = item.source === "drift" ? "Evidence" : "Step";
  return cited.size > 0 && <SpanList title={title} where={(_, span) => cited.has(span)} />;
}
