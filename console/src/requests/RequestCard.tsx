import { useMutation } from "@tanstack/react-query";
import { Check, Gauge, Hand, MessageCircleQuestion, Pencil, X } from "lucide-react";
import { type KeyboardEvent, useMemo, useRef, useState } from "react";
import { useBarred } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { useNow } from "@/lib/clock";
import { amount, duration, UNITS } from "@/lib/format";
import { parseExact } from "@/lib/json";
import { Link, sessionPath } from "@/lib/router";
import { useShortcut } from "@/lib/shortcuts";
import { Button, ErrorText, JsonTree, Text } from "@/ui";
import { selectParam } from "@/workspace/selection";
import { changedFields, editable, type Fields } from "./edits";

type Request = Schema["ApprovalView"];
interface Shortfall {
  resource: string;
  used: number;
  limit: number;
}

const KINDS = {
  tool: { icon: Hand, asks: "wants to call", yes: "Approve", no: "Reject" },
  task: { icon: Hand, asks: "wants to start a task", yes: "Approve", no: "Reject" },
  question: { icon: MessageCircleQuestion, asks: "has a question", yes: "Answer", no: "Decline" },
  budget: { icon: Gauge, asks: "has reached its budget", yes: "Top up", no: "Stop the run" },
};

interface Props {
  request: Request;
  /** The keys act on this card. */
  current: boolean;
  /** Name the session, with a link to it. */
  linked: boolean;
  onFocus: () => void;
}

/** One approval, question or top-up, with all that is needed to decide it. */
export function RequestCard({ request, current, linked, onFocus }: Props) {
  const { kind, tool, prompt } = request;
  const { icon: Icon, asks, yes, no } = KINDS[kind];
  const fields = useMemo(
    () => parseExact(request.arguments_json || "{}") as Fields,
    [request.arguments_json],
  );
  const shortfall = kind === "budget" ? (fields as unknown as Shortfall) : null;
  const [edits, setEdits] = useState<Record<string, string> | null>(null);
  const [text, setText] = useState("");
  const [topUp, setTopUp] = useState(shortfall?.limit.toString() ?? "");
  const form = useRef<HTMLFormElement>(null);

  const answer = useMutation({
    mutationFn(decision: "approve" | "reject") {
      const body: Schema["AnswerRequest"] = { decision, note: text };
      if (decision === "approve") {
        if (kind === "question") Object.assign(body, { answer: text, note: "" });
        if (shortfall) body.top_up = Number(topUp);
        if (edits) body.arguments = changedFields(fields, edits);
      }
      const params = { path: { approval_id: request.id } };
      return unwrap(api.POST("/api/v1/approvals/{approval_id}", { params, body }));
    },
  });
  const barred = useBarred("act");
  const locked = !!barred || answer.isPending || answer.isSuccess;
  const hasArguments = kind === "tool" && Object.keys(fields).length > 0;
  const toggleEdit = () => setEdits(edits ? null : {});
  const approve = () => {
    if (kind === "question" && !text) form.current?.querySelector("textarea")?.focus();
    else form.current?.requestSubmit();
  };
  useShortcut("approve", approve, current && !locked);
  useShortcut("reject", () => answer.mutate("reject"), current && !locked);
  useShortcut("edit", toggleEdit, current && !locked && hasArguments);

  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
    const inAnswer = kind === "question" && event.target instanceof HTMLTextAreaElement;
    if (event.ctrlKey || event.metaKey || (inAnswer && !event.shiftKey)) {
      event.preventDefault();
      form.current?.requestSubmit();
    }
  }

  return (
    <form
      ref={form}
      id={`request-${request.id}`}
      className="request card"
      aria-label={`${request.agent || "The run"} ${asks} ${tool}`}
      tabIndex={-1}
      data-current={current}
      onFocus={onFocus}
      onKeyDown={onKeyDown}
      // The second half of a double click may land on the card that has moved up.
      onClickCapture={(event) => {
        if (event.detail < 2 || !(event.target as Element).closest("fieldset button")) return;
        event.preventDefault();
        event.stopPropagation();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        if (!locked) answer.mutate("approve");
      }}
    >
      <div className="row">
        <Icon aria-hidden />
        <h2 className="grow">
          {request.agent || "The run"} {asks} {kind === "tool" && <code>{tool}</code>}
        </h2>
        {request.expires_ms !== null && <TimeLeft until={request.expires_ms} />}
      </div>
      {linked && (
        <Link
          className="clip"
          to={sessionPath(request.session_id, {
            select: request.span_id && selectParam("span", request.span_id),
          })}
        >
          {request.session_title}
        </Link>
      )}
      <div className="request-body stack" tabIndex={linked ? undefined : 0}>
        {shortfall ? (
          <p>
            It has used {amount(shortfall.resource, shortfall.used)}; its limit is{" "}
            {amount(shortfall.resource, shortfall.limit)}.
          </p>
        ) : (
          prompt &&
          prompt !== `Run ${tool}?` && (
            <p>
              <Text>{prompt}</Text>
            </p>
          )
        )}
        {hasArguments && !edits && <JsonTree value={fields} expanded />}
        {edits &&
          Object.entries(fields).map(([name, value], index) => (
            <label key={name} className="argument mono">
              <span className="json-name">{name}</span>
              <textarea
                autoFocus={index === 0}
                rows={1}
                value={Object.hasOwn(edits, name) ? edits[name] : editable(value)}
                onChange={(event) => setEdits({ ...edits, [name]: event.target.value })}
              />
            </label>
          ))}
      </div>
      <ErrorText error={answer.error} />
      <fieldset className="row" disabled={locked}>
        {shortfall && (
          <label className="row">
            Add
            <input
              type="number"
              required
              min={0}
              step="any"
              value={topUp}
              onChange={(event) => setTopUp(event.target.value)}
            />
            {UNITS[shortfall.resource]}
          </label>
        )}
        <textarea
          className="grow"
          rows={1}
          required={kind === "question"}
          aria-label={kind === "question" ? "Your answer" : "Note"}
          placeholder={barred ?? (kind === "question" ? "Your answer" : "Note (optional)")}
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <Button type="submit" variant="primary" icon={Check} label={yes} shortcut="approve">
          {yes}
        </Button>
        {hasArguments && (
          <Button icon={Pencil} label="Edit the arguments" shortcut="edit" onClick={toggleEdit}>
            {edits ? "Undo" : "Edit"}
          </Button>
        )}
        <Button icon={X} label={no} shortcut="reject" onClick={() => answer.mutate("reject")}>
          {no}
        </Button>
      </fieldset>
    </form>
  );
}

function TimeLeft({ until }: { until: number }) {
  const left = until - useNow(1000);
  return (
    <span className="time-left" title="With no answer by then, the answer is no">
      {left > 0 ? `${duration(left)} left` : "Out of time"}
    </span>
  );
}
