import { useMutation, useQuery } from "@tanstack/react-query";
import { KeyRound, Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { label } from "@/lib/format";
import { Ago, Button, Dialog, ErrorText } from "@/ui";
import { Field, Form, NewPassword, PEOPLE, refresh, type Role, RoleField } from "./Form";
import { Table } from "./Table";

const PATH = "/api/v1/accounts";

export function People() {
  const [adding, setAdding] = useState(false);
  const close = () => setAdding(false);
  const { data, error } = useQuery({
    queryKey: ["access", "accounts"],
    queryFn: () => unwrap(api.GET(PATH, { params: { query: { limit: 100_000 } } })),
  });
  return (
    <Table
      title="People"
      action={
        <Button icon={Plus} onClick={() => setAdding(true)}>
          Add a person
        </Button>
      }
      columns={["Name", "Role", "Added", "Actions"]}
      error={error}
      rows={data?.items.map((person) => (
        <Person key={person.name} {...person} />
      ))}
    >
      {adding && (
        <Dialog title="Add a person" onClose={close}>
          <Form action="Add" submit={(body) => unwrap(api.POST(PATH, { body }))} onDone={close}>
            <Field title="Name" name="name" data-autofocus />
            <NewPassword />
            <RoleField roles={PEOPLE} />
          </Form>
        </Dialog>
      )}
    </Table>
  );
}

function Person({ name, role, created_ms }: Schema["AccountView"]) {
  const [dialog, setDialog] = useState<"password" | "remove" | null>(null);
  const close = () => setDialog(null);
  const params = { path: { name } };
  const change = (body: Schema["AccountChange"]) =>
    unwrap(api.PATCH(`${PATH}/{name}`, { params, body }));
  const setRole = useMutation({ mutationFn: change, onSuccess: refresh });
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>
        <select
          aria-label={`Role of ${name}`}
          value={(setRole.isPending && setRole.variables.role) || role}
          onChange={(event) => setRole.mutate({ role: event.target.value as Role })}
        >
          {PEOPLE.map((each) => (
            <option key={each} value={each}>
              {label(each)}
            </option>
          ))}
        </select>
        <ErrorText error={setRole.error} />
      </td>
      <td className="faint">
        <Ago time={created_ms} />
      </td>
      <td className="actions">
        <Button
          variant="quiet"
          icon={KeyRound}
          label={`Set a new password for ${name}`}
          onClick={() => setDialog("password")}
        />
        <Button
          variant="quiet"
          icon={Trash2}
          label={`Remove ${name}`}
          onClick={() => setDialog("remove")}
        />
        {dialog === "password" && (
          <Dialog title={`A new password for ${name}`} onClose={close}>
            <Form action="Set the password" submit={change} onDone={close}>
              <p>This signs them out everywhere. Their tokens keep working.</p>
              <NewPassword />
            </Form>
          </Dialog>
        )}
        {dialog === "remove" && (
          <Dialog title={`Remove ${name}?`} onClose={close}>
            <Form
              danger
              action="Remove"
              submit={() => unwrap(api.DELETE(`${PATH}/{name}`, { params }))}
              onDone={close}
            >
              <p>
                Their tokens are revoked too, so agents that use one are cut off. What they wrote
                stays.
              </p>
            </Form>
          </Dialog>
        )}
      </td>
    </tr>
  );
}
