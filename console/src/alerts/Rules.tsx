import { useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";
import { useBarred } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { Badge, Button, ErrorText, Section } from "@/ui";
import { useChange } from "./data";
import { RuleDialog, saveRule } from "./RuleDialog";
import { describe } from "./triggers";

export function Rules() {
  const [dialog, setDialog] = useState<{ editing?: Schema["RuleView"] } | null>(null);
  const { data, error } = useQuery({
    queryKey: ["alerts", "rules"],
    queryFn: () => unwrap(api.GET("/api/v1/alerts/rules")),
    refetchInterval: 5000,
  });
  const toggle = useChange(saveRule);
  const barred = useBarred("act");
  const add = (
    <Button variant="quiet" icon={Plus} unavailable={barred} onClick={() => setDialog({})}>
      New rule
    </Button>
  );
  return (
    <Section title="Rules" actions={add}>
      <ErrorText error={error ?? toggle.error} />
      <ul className="alert-list card" aria-label="Rules">
        {data?.items.map(({ id, rule, breached }, index) => (
          <li key={id} className="row">
            <button
              type="button"
              className="grow"
              title={barred ?? "Edit"}
              disabled={!!barred}
              onClick={() => setDialog({ editing: data.items[index] })}
            >
              <span className="row">
                <strong className="clip">{rule.name}</strong>
                {breached && <Badge tone="warn">Above its limit</Badge>}
              </span>
              <span className="faint prose">{describe(rule)}</span>
            </button>
            <button
              type="button"
              role="switch"
              disabled={!!barred}
              aria-checked={rule.enabled}
              aria-label={`${rule.name} is on`}
              onClick={() => toggle.mutate({ id, rule: { ...rule, enabled: !rule.enabled } })}
            />
          </li>
        ))}
        {data?.items.length === 0 && (
          <li className="faint">No rules yet. A rule can notify you, and pause or cancel a run.</li>
        )}
      </ul>
      {dialog && <RuleDialog {...dialog} onClose={() => setDialog(null)} />}
    </Section>
  );
}
