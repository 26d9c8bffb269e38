import { type FormEvent, useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { Button, Dialog, ErrorText, Segmented } from "@/ui";
import { useAgents, useChange, useDestinations } from "./data";
import { type Rule, tidy, TRIGGERS } from "./triggers";

const RULE = "/api/v1/alerts/rules/{rule_id}";
const NEW: Rule = {
  name: "",
  when: "failure",
  action: "notify",
  window_minutes: 15,
  min_samples: 5,
  quiet_minutes: 5,
};

export const saveRule = ({ id, rule: body }: { id?: string; rule: Rule }) =>
  unwrap(
    id
      ? api.PUT(RULE, { params: { path: { rule_id: id } }, body })
      : api.POST("/api/v1/alerts/rules", { body }),
  );

export function RuleDialog(props: { editing?: Schema["RuleView"]; onClose: () => void }) {
  const { editing, onClose } = props;
  const old = editing?.rule ?? NEW;
  const [when, setWhen] = useState(old.when);
  const [action, setAction] = useState(old.action ?? "notify");
  const { unit } = TRIGGERS[when];
  const destinations = useDestinations().data?.items ?? [];
  const agents = useAgents().data;
  const save = useChange(saveRule);
  const remove = useChange((rule_id: string) =>
    unwrap(api.DELETE(RULE, { params: { path: { rule_id } } })),
  );

  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const number = (name: string) => (form.has(name) ? Number(form.get(name)) : undefined);
    const rule: Rule = {
      name: form.get("name") as string,
      agent: form.get("agent") as string,
      when,
      action,
      above: unit && tidy(number("above")! * unit.scale),
      window_minutes: number("window_minutes"),
      min_samples: number("min_samples"),
      quiet_minutes: number("quiet_minutes"),
      destinations: destinations.length ? (form.getAll("to") as string[]) : old.destinations,
      enabled: old.enabled,
    };
    save.mutate({ id: editing?.id, rule }, { onSuccess: onClose });
  }

  const field = (label: string, name: "window_minutes" | "min_samples" | "quiet_minutes") => (
    <label>
      {label}
      <input
        type="number"
        name={name}
        defaultValue={old[name]}
        required
        {...(name === "quiet_minutes" ? { min: 0, step: "any" } : { min: 1 })}
      />
    </label>
  );

  return (
    <Dialog title={editing ? "Edit the rule" : "New rule"} onClose={onClose}>
      <form className="alert-form" onSubmit={submit}>
        <label>
          Name
          <input name="name" defaultValue={old.name} required maxLength={100} data-autofocus />
        </label>
        <div className="row">
          <label>
            When
            <select value={when} onChange={(event) => setWhen(event.target.value as Rule["when"])}>
              {Object.entries(TRIGGERS).map(([value, { words }]) => (
                <option key={value} value={value}>
                  {words}
                </option>
              ))}
            </select>
          </label>
          <label>
            For the agent
            <input name="agent" defaultValue={old.agent} placeholder="Any" list="agent-names" />
          </label>
          <datalist id="agent-names">
            {agents?.map((name) => (
              <option key={name} value={name} />
            ))}
          </datalist>
        </div>
        {unit && (
          <div className="row" key={when}>
            <label>
              Limit, in {unit.name}
              <input
                type="number"
                name="above"
                defaultValue={when === old.when ? tidy(old.above! / unit.scale) : ""}
                required
                min={0}
                max={when === "error_rate" ? 99.99 : undefined}
                step="any"
              />
            </label>
            {field("Over, in minutes", "window_minutes")}
            {when !== "cost_usd" && field("Fewest samples", "min_samples")}
          </div>
        )}
        <fieldset>
          <legend>Then</legend>
          <Segmented
            label="Action"
            options={[
              ["notify", "Only notify"],
              ["pause", "Also pause"],
              ["cancel", "Also cancel"],
            ]}
            value={action}
            onChange={setAction}
          />
          {action !== "notify" && unit && (
            <p className="callout" data-tone="warn">
              This will {action} every live session of the agent or, if none is named, of all
              agents.
            </p>
          )}
        </fieldset>
        <fieldset>
          <legend>Send to</legend>
          <label className="row">
            <input type="checkbox" checked disabled /> This console
          </label>
          {destinations.map(({ id, name }) => (
            <label key={id} className="row">
              <input
                type="checkbox"
                name="to"
                value={id}
                defaultChecked={old.destinations?.includes(id)}
              />
              <span className="clip">{name}</span>
            </label>
          ))}
        </fieldset>
        {field("Minutes between messages. Alerts in between go out as one.", "quiet_minutes")}
        <ErrorText error={save.error ?? remove.error} />
        <div className="row">
          {editing && (
            <Button
              variant="danger"
              onClick={() => remove.mutate(editing.id, { onSuccess: onClose })}
            >
              Delete
            </Button>
          )}
          <span className="grow" />
          <Button type="submit" variant="primary" disabled={save.isPending}>
            Save
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
