import "./accounts.css";

import { useMutation } from "@tanstack/react-query";
import type { ComponentProps, ReactNode } from "react";
import { queries, type Schema } from "@/api/client";
import { label } from "@/lib/format";
import { Button, ErrorText } from "@/ui";

export type Role = Schema["Role"];
export type Values = Record<"name" | "password" | "current", string> & {
  role: Role;
  assignees?: string;
};

export const ROLES: Record<Role, string> = {
  agent: "sends telemetry and gets its own controls",
  worker: "an agent that also takes launched tasks",
  viewer: "reads everything",
  operator: "also steers, answers and launches",
  admin: "also manages people and deletes data",
};
export const PEOPLE: Role[] = ["viewer", "operator", "admin"];

export const refresh = () => queries.invalidateQueries({ queryKey: ["access"] });

interface Props {
  action: string;
  danger?: boolean;
  submit: (values: Values) => Promise<unknown>;
  onDone?: () => void;
  children: ReactNode;
}

/** Hands its named fields to `submit`, and shows why that failed. */
export function Form({ action, danger, submit, onDone, children }: Props) {
  const send = useMutation({
    mutationFn: submit,
    onSuccess: () => {
      onDone?.();
      void refresh();
    },
  });
  return (
    <form
      className="access-form"
      onSubmit={(event) => {
        event.preventDefault();
        if (!send.isPending)
          send.mutate(Object.fromEntries(new FormData(event.currentTarget)) as Values);
      }}
    >
      {children}
      <ErrorText error={send.error} />
      <Button type="submit" variant={danger ? "danger" : "primary"} disabled={send.isPending}>
        {action}
      </Button>
    </form>
  );
}

export function Field({ title, ...input }: ComponentProps<"input">) {
  return (
    <label>
      {title}
      <input required autoCapitalize="none" autoComplete="off" spellCheck={false} {...input} />
    </label>
  );
}

export function NewPassword({ title = "Password" }: { title?: string }) {
  return (
    <Field
      title={title}
      name="password"
      type="password"
      autoComplete="new-password"
      minLength={10}
      placeholder="At least 10 characters"
    />
  );
}

export function RoleField({ roles, onChange }: { roles: Role[]; onChange?: (role: Role) => void }) {
  return (
    <label>
      Role
      <select name="role" onChange={(event) => onChange?.(event.target.value as Role)}>
        {roles.map((role) => (
          <option key={role} value={role}>
            {label(role)}: {ROLES[role]}
          </option>
        ))}
      </select>
    </label>
  );
}
