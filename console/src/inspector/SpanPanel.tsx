import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { cost, count, dateTime } from "@/lib/format";
import { NONE, type Span } from "@/timeline/core/table";
import {
  Button,
  CodeBlock,
  CopyButton,
  Elapsed,
  Facts,
  Failure,
  JsonTree,
  KindIcon,
  kindName,
  Loading,
  Section,
  Text,
} from "@/ui";
import { useLive, usePlan, useSpans } from "@/workspace/context";
import { Conversation } from "./Conversation";
import { PanelHeader } from "./PanelHeader";
import { SelectLink } from "./SelectLink";
import { SpanList } from "./SpanList";

type Detail = Schema["SpanDetail"];

const pretty = (value: unknown) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export function SpanPanel({ id }: { id: string }) {
  const { spans } = useSpans().layout;
  const index = spans.find(id);
  if (index !== NONE) return <KnownSpan span={spans.get(index)} />;
  return (
    <>
      <PanelHeader icon={<KindIcon kind="other" />} kind="Span" title={id} />
      <p className="faint">This session has no such span, or it has not arrived yet.</p>
    </>
  );
}

function KnownSpan({ span }: { span: Span }) {
  const live = useLive();
  const { spans } = live.layout;
  const [full, setFull] = useState(false);
  const { data, error, refetch } = useQuery({
    queryKey: ["span", live.id, span.key, span.status, full],
    queryFn: () =>
      unwrap(
        api.GET("/api/v1/sessions/{session_id}/spans/{span_id}", {
          params: {
            path: { session_id: live.id, span_id: span.id },
            query: { trace_id: span.traceId, full },
          },
        }),
      ),
    placeholderData: keepPreviousData,
  });
  const task = usePlan()?.tasks.find(({ id }) => id === span.taskId);
  const parent = spans.parent[span.index] === NONE ? null : spans.get(spans.parent[span.index]);
  return (
    <>
      <PanelHeader
        icon={<KindIcon kind={span.kind} />}
        kind={kindName(span.kind)}
        title={span.name}
        status={span.status}
      />
      {data?.content.error && <ErrorBox failure={data.content.error} />}
      <Facts
        items={[
          ["Time", <Elapsed start={span.start} end={span.end} />],
          ...(data ? usage(data) : []),
          ["Agent", <SelectLink kind="agent" id={span.agent} />],
          ["Hands to", span.handoffTo && <SelectLink kind="agent" id={span.handoffTo} />],
          [
            "Task",
            task && (
              <SelectLink kind="task" id={task.id}>
                {task.title || task.id}
              </SelectLink>
            ),
          ],
          [
            "Within",
            parent && parent.name !== span.agent && (
              <SelectLink kind="span" id={parent.key}>
                {parent.name}
              </SelectLink>
            ),
          ],
        ]}
      />
      {error ? (
        <Failure error={error} retry={refetch} />
      ) : data ? (
        <Content detail={data} />
      ) : (
        <Loading what="the span" />
      )}
      {data?.truncated && (
        <Button onClick={() => setFull(true)}>Load the large values in full</Button>
      )}
      <SpanList title="Steps" where={(table, other) => table.parent[other] === span.index} />
      {data && <Links detail={data} />}
      {data && <Raw detail={data} />}
    </>
  );
}

function usage({ model, name, tokens, cost_usd, content }: Detail): [string, ReactNode][] {
  const { input = 0, output = 0, cache_read = 0 } = tokens;
  const cached = cache_read ? ` (${count(cache_read)} cached)` : "";
  return [
    ["Model", !name.includes(model) && model],
    ["Tokens", input + output > 0 && `${count(input)} in${cached}, ${count(output)} out`],
    ["Cost", cost_usd !== null ? cost(cost_usd) : input + output > 0 && "No known price"],
    ["Finished by", content.finish_reason],
  ];
}

function ErrorBox({ failure }: { failure: Schema["Failure"] }) {
  const prefix = `${failure.type}: `;
  const message = failure.message.slice(failure.message.startsWith(prefix) ? prefix.length : 0);
  return (
    <div className="callout stack" data-tone="bad">
      <p>
        <strong className="toned">{failure.type || "Error"}</strong> <Text>{message}</Text>
      </p>
      {failure.stacktrace && (
        <details className="fold">
          <summary>Stack trace</summary>
          <CodeBlock code={failure.stacktrace} label="the stack trace" />
        </details>
      )}
    </div>
  );
}

function Content({ detail: { content, kind, status } }: { detail: Detail }) {
  const isTool = kind === "tool";
  const input = content.input.length ? content.input : content.arguments;
  const output = content.output.length ? content.output : content.result;
  const part = (title: string, value: unknown, messages: Schema["Message"][]) =>
    value != null && (
      <Section
        title={title}
        actions={
          <CopyButton text={() => pretty(value)} label={`Copy the ${title.toLowerCase()}`} />
        }
      >
        {messages.length ? <Conversation messages={messages} /> : <JsonTree value={value} />}
      </Section>
    );
  return (
    <>
      {content.guidance.length > 0 && (
        <Section title="Guidance that it read">
          {content.guidance.map((note, index) => (
            <p key={index} className="callout" data-tone="person">
              <Text>{note}</Text>
            </p>
          ))}
        </Section>
      )}
      {/* A model's input is mostly old history, which would push its reply out of sight. */}
      {kind === "llm" && part("Output", output, content.output)}
      {part(isTool ? "Arguments" : "Input", input, content.input)}
      {kind !== "llm" && part(isTool ? "Result" : "Output", output, content.output)}
      {(isTool || kind === "llm") && status === "ok" && input == null && output == null && (
        <p className="faint">The sender did not record this call's content.</p>
      )}
    </>
  );
}

function Links({ detail }: { detail: Detail }) {
  const { spans } = useLive().layout;
  if (detail.links.length === 0) return null;
  return (
    <Section title="Links">
      {detail.links.map(({ trace_id, span_id }, at) => {
        const index = spans.locate(span_id, trace_id);
        if (index === NONE)
          return (
            <code key={at} className="prose">
              Span {span_id} of trace {trace_id}
            </code>
          );
        const { key, name } = spans.get(index);
        return (
          <SelectLink key={at} kind="span" id={key}>
            {name}
          </SelectLink>
        );
      })}
    </Section>
  );
}

function Raw({ detail }: { detail: Detail }) {
  const [open, setOpen] = useState(false);
  return (
    <details className="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary className="eyebrow">Raw attributes</summary>
      {open && (
        <div className="stack">
          <Facts
            items={[
              ["Started", dateTime(detail.start_ms)],
              ["Span", <code>{detail.span_id}</code>],
              ["Trace", <code>{detail.trace_id}</code>],
            ]}
          />
          <Section
            title="Span"
            actions={<CopyButton text={() => pretty(detail)} label="Copy the span as JSON" />}
          >
            <JsonTree value={detail.attributes} />
          </Section>
          {detail.events.length > 0 && (
            <Section title="Events">
              <JsonTree value={detail.events} />
            </Section>
          )}
          <Section title="Resource">
            <JsonTree value={detail.resource} />
          </Section>
        </div>
      )}
    </details>
  );
}
