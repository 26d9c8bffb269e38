import { useMutation } from "@tanstack/react-query";
import { KeyRound, LogOut } from "lucide-react";
import { useState } from "react";
import { caller } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { connect, hangUp } from "@/api/live";
import { useStore } from "@/lib/store";
import { Button, Dialog, ErrorText, Loading, Page } from "@/ui";
import { Audit } from "./Audit";
import { Field, Form, NewPassword, type Values } from "./Form";
import { People } from "./People";
import { signIn } from "./SignIn";
import { Tokens } from "./Tokens";

export default function TeamPage() {
  const me = useStore(caller);
  if (!me) return <Loading what="your account" />;
  if (!me.accounts) return <FirstAccount />;
  const admin = me.rights.includes("manage");
  return (
    <Page title="Team" narrow actions={<You {...me} />}>
      {admin && <People />}
      <Tokens role={me.role} />
      {admin && <Audit />}
    </Page>
  );
}

/** For a change that replaces the cookie: the socket's end would pass for being signed out. */
async function offline(change: () => Promise<unknown>): Promise<void> {
  hangUp();
  await change().finally(connect);
}

function You({ name, role }: Schema["Me"]) {
  const [changing, setChanging] = useState(false);
  const signOut = useMutation({
    mutationFn: () => unwrap(api.POST("/api/v1/sign-out")),
    onSuccess: () => location.reload(),
  });
  const change = (body: Values) => offline(() => unwrap(api.POST("/api/v1/me/password", { body })));
  return (
    <>
      <ErrorText error={signOut.error} />
      <span className="faint">
        Signed in as <strong>{name}</strong>, {role}
      </span>
      <Button icon={KeyRound} onClick={() => setChanging(true)}>
        Change password
      </Button>
      <Button icon={LogOut} onClick={() => signOut.mutate()}>
        Sign out
      </Button>
      {changing && (
        <Dialog title="Change your password" onClose={() => setChanging(false)}>
          <Form action="Change" submit={change} onDone={() => setChanging(false)}>
            <Field
              title="Current password"
              name="current"
              type="password"
              autoComplete="current-password"
              data-autofocus
            />
            <NewPassword title="New password" />
          </Form>
        </Dialog>
      )}
    </>
  );
}

function FirstAccount() {
  const create = (values: Values) =>
    offline(async () => {
      await unwrap(api.POST("/api/v1/accounts", { body: { ...values, role: "admin" } }));
      await signIn(values);
    });
  return (
    <Page title="Team" narrow>
      <section className="first-account card">
        <div className="stack">
          <h2>Only you are aboard</h2>
          <p>
            This server has no accounts, so it trusts every program on this machine and answers no
            other.
          </p>
          <p>
            To share it, make yourself its admin. From then on, people sign in and every agent needs
            a token, on this machine too. It can't be undone.
          </p>
        </div>
        <Form action="Make the first account" submit={create}>
          <Field title="Name" name="name" autoComplete="username" />
          <NewPassword />
        </Form>
      </section>
    </Page>
  );
}
