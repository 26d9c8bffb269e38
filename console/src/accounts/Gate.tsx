import { lazy, type ReactNode } from "react";
import { caller, identify } from "@/api/caller";
import { useStore } from "@/lib/store";
import { Boundary } from "@/ui";

const SignIn = lazy(() => import("./SignIn"));
// The console starts loading beside this, so someone who is signed in waits for nothing.
void identify();

/** The console, or the sign-in form in its place. The address stays, so a link survives it. */
export function Gate({ children }: { children: ReactNode }) {
  if (useStore(caller) !== null) return children;
  return (
    <Boundary>
      <SignIn />
    </Boundary>
  );
}
