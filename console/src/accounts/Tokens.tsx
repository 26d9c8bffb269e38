import { useQuery } from "@tanstack/react-query";
import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { label } from "@/lib/format";
import { Ago, Button, CodeBlock, Dialog } from "@/ui";
import { Field, Form, type Role, RoleField, ROLES } from "./Form";
import { Table } from "./Table";

const PATH = "/api/v1/tokens";

export function Tokens({ role }: { role: Role }) {
  const [adding, setAdding] = useState(false);
  const { data, error } = useQuery({
    queryKey: ["access", "tokens"],
    queryFn: () => unwrap(api.GET(PATH, { params: { query: { limit: 100_000 } } })),
  });
  return (
    <Table
      title="Tokens"
      action={
        <Button icon={Plus} onClick={() => setAdding(true)}>
          Add a token
        </Button>
      }
      columns={["Name", "Role", "Owner", "Added", "Actions"]}
      error={error}
      rows={data?.items.map((token) => (
        <Token key={token.id} {...token} />
      ))}
      empty="Agents, exporters and commands each need one to reach this server."
    >
      {adding && <NewToken ceiling={role} onClose={() => setAdding(false)} />}
    </Table>
  );
}

function NewToken({ ceiling, onClose }: { ceiling: Role; onClose: () => void }) {
  const [secret, setSecret] = useState("");
  const [role, setRole] = useState<Role>();
  const all = Object.keys(ROLES) as Role[];
  const roles = ceiling === "viewer" ? [ceiling] : all.slice(0, all.indexOf(ceiling) + 1);
  return (
    <Dialog title={secret ? "Your new token" : "Add a token"} onClose={onClose}>
      {secret ? (
        <>
          <p>
            Copy it now: it can't be shown again. Pass it as <code>token=</code>, or set{" "}
            <code>PILOTHOUSE_TOKEN</code> for commands.
          </p>
          <CodeBlock code={secret} label="the token" />
        </>
      ) : (
        <Form
          action="Add"
          submit={async ({ assignees, ...named }) => {
            const body = { ...named, assignees: assignees?.split(",") };
            setSecret((await unwrap(api.POST(PATH, { body }))).token);
          }}
        >
          <Field title="Name" name="name" placeholder="support-bot" data-autofocus />
          <RoleField roles={roles} onChange={setRole} />
          {role === "worker" && (
            <Field
              title="Names and groups that it may answer to"
              name="assignees"
              placeholder="researcher, research (or * for any)"
            />
          )}
        </Form>
      )}
    </Dialog>
  );
}

function Token({ id, name, role, account, assignees, created_ms }: Schema["TokenView"]) {
  const [asking, setAsking] = useState(false);
  const revoke = () =>
    unwrap(api.DELETE(`${PATH}/{token_id}`, { params: { path: { token_id: id } } }));
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>
        {label(role)}
        {assignees.length > 0 && <span className="faint"> · {assignees.join(", ")}</span>}
      </td>
      <td>{account || <span className="faint">Nobody</span>}</td>
      <td className="faint">
        <Ago time={created_ms} />
      </td>
      <td className="actions">
        <Button
          variant="quiet"
          icon={Trash2}
          label={`Revoke ${name}`}
          onClick={() => setAsking(true)}
        />
        {asking && (
          <Dialog title={`Revoke ${name}?`} onClose={() => setAsking(false)}>
            <Form danger action="Revoke" submit={revoke}>
              <p>Whatever uses it is cut off at once. Its agents run on, but can't be steered.</p>
            </Form>
          </Dialog>
        )}
      </td>
    </tr>
  );
}
