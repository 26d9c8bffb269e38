import { api, type Schema, unwrap } from "@/api/client";
import mark from "@/app/mark.svg";
import { useTitle } from "@/app/title";
import { Field, Form } from "./Form";

/** Loading the page again leaves nothing of whoever was here before. */
export async function signIn(body: Schema["SignIn"]): Promise<void> {
  await unwrap(api.POST("/api/v1/sign-in", { body }));
  if ((await api.GET("/api/v1/me")).response.status === 401) {
    throw new Error("The browser did not keep the cookie. Use the server's public address.");
  }
  location.reload();
}

export default function SignIn() {
  useTitle("Sign in");
  return (
    <main className="sign-in">
      <div className="card">
        <header>
          <img src={mark} alt="" width={44} height={44} />
          <h1>Sign in to Pilothouse</h1>
        </header>
        <Form action="Sign in" submit={signIn}>
          <Field title="Name" name="name" autoComplete="username" autoFocus />
          <Field title="Password" name="password" type="password" autoComplete="current-password" />
          <p className="faint">No account, or a lost password? Ask an admin.</p>
        </Form>
      </div>
    </main>
  );
}
