import { useMutation } from "@tanstack/react-query";
import { Plus, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { useBarred } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { Button, CopyButton, Dialog, ErrorText, Section } from "@/ui";
import { useChange, useDestinations } from "./data";

const ONE = "/api/v1/alerts/destinations/{destination_id}";

export function Destinations() {
  const [adding, setAdding] = useState(false);
  const { data, error } = useDestinations();
  const add = (
    <Button
      variant="quiet"
      icon={Plus}
      unavailable={useBarred("manage")}
      onClick={() => setAdding(true)}
    >
      New destination
    </Button>
  );
  return (
    <Section title="Destinations" actions={add}>
      <ErrorText error={error} />
      <ul className="alert-list card" aria-label="Destinations">
        <ThisBrowser />
        {data?.items.map((each) => (
          <Destination key={each.id} {...each} />
        ))}
      </ul>
      {adding && <NewDestination onClose={() => setAdding(false)} />}
    </Section>
  );
}

const PERMISSIONS = {
  default: "Notifications are off",
  granted: "Notifies you while a tab is open",
  denied: "Notifications are blocked in its settings",
};

function ThisBrowser() {
  const [permission, setPermission] = useState(
    "Notification" in window ? Notification.permission : "denied",
  );
  return (
    <li className="row">
      <div className="grow">
        <strong>This browser</strong>
        <p className="faint">{PERMISSIONS[permission]}</p>
      </div>
      {permission === "default" && (
        <Button onClick={() => void Notification.requestPermission().then(setPermission)}>
          Turn on
        </Button>
      )}
    </li>
  );
}

function Destination({ id, name, kind, hint }: Schema["DestinationView"]) {
  const params = { path: { destination_id: id } };
  const barred = useBarred("manage");
  const [sure, setSure] = useState(false);
  const test = useMutation({ mutationFn: () => unwrap(api.POST(`${ONE}/test`, { params })) });
  const remove = useChange(() => unwrap(api.DELETE(ONE, { params })));
  return (
    <li className="row">
      <div className="grow">
        <p className="clip">
          <strong>{name}</strong>
        </p>
        <p className="faint clip">{kind === "webhook" ? `Webhook at ${hint}` : hint}</p>
        {test.data && (
          <p role="status" className="toned prose" data-tone={test.data.delivered ? "good" : "bad"}>
            {test.data.delivered ? "The test was delivered." : test.data.detail}
          </p>
        )}
        <ErrorText error={test.error ?? remove.error} />
      </div>
      <Button unavailable={barred} disabled={test.isPending} onClick={() => test.mutate()}>
        Test
      </Button>
      <Button
        variant={sure ? "danger" : "quiet"}
        icon={sure ? undefined : Trash2}
        label={`Delete ${name}`}
        unavailable={barred}
        onBlur={() => setSure(false)}
        onClick={() => (sure ? remove.mutate(undefined) : setSure(true))}
      >
        {sure && "Delete?"}
      </Button>
    </li>
  );
}

function NewDestination({ onClose }: { onClose: () => void }) {
  const add = useChange((body: Schema["DestinationRequest"]) =>
    unwrap(api.POST("/api/v1/alerts/destinations", { body })),
  );
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const body = Object.fromEntries(new FormData(event.currentTarget));
    add.mutate(body as Schema["DestinationRequest"], {
      onSuccess: ({ secret }) => secret || onClose(),
    });
  }
  if (add.data?.secret) {
    return (
      <Dialog title="Keep this secret" onClose={onClose}>
        <p>Your receiver can check each message's signature with it. It is not shown again.</p>
        <div className="code-block">
          <pre className="prose">{add.data.secret}</pre>
          <CopyButton text={add.data.secret} label="Copy the secret" />
        </div>
        <Button variant="primary" onClick={onClose}>
          Done
        </Button>
      </Dialog>
    );
  }
  return (
    <Dialog title="New destination" onClose={onClose}>
      <form className="alert-form" onSubmit={submit}>
        <label>
          Name
          <input name="name" required maxLength={100} data-autofocus />
        </label>
        <label>
          URL
          <input name="url" required autoComplete="off" spellCheck={false} />
        </label>
        <p className="faint">
          An <code>https://</code> address gets a signed webhook. For Slack, mail and other
          services, use an Apprise URL, such as <code>slack://…</code> or <code>mailtos://…</code>
        </p>
        <ErrorText error={add.error} />
        <Button type="submit" variant="primary" disabled={add.isPending}>
          Add
        </Button>
      </form>
    </Dialog>
  );
}
