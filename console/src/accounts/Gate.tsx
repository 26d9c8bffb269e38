import { lazy, type ReactNode, useEffect, useState } from "react";
import { caller, identify } from "@/api/caller";
import { useStore } from "@/lib/store";
import { Boundary } from "@/ui";

const SignIn = lazy(() => import("./SignIn"));
// Asked as the page loads, without waiting for React.
const answered = identify();

/** The console, or the sign-in form in its place. The address stays, so a link survives it. */
export function Gate({ children }: { children: ReactNode }) {
  const me = useStore(caller);
  const [ready, setReady] = useState(false);
  useEffect(() => void answered.then(() => setReady(true)), []);
  if (me !== null) return ready && children;
  return (
    <Boundary>
      <SignIn />
    </Boundary>
  );
}
