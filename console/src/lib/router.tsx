/** The address is the state. Paths here start with "/" and leave out any deployment prefix. */
import type { ComponentProps } from "react";
import { fromSegment, toSegment } from "./paths";
import { Store, useStore } from "./store";

const prefix = new URL(document.baseURI).pathname.replace(/\/$/, "");

// The path stays percent-encoded, since an id may hold a slash.
const read = () => ({
  path: location.pathname.slice(prefix.length) || "/",
  params: new URLSearchParams(location.search),
});

const address = new Store(read());
addEventListener("popstate", () => address.set(read()));

export const useAddress = () => useStore(address);

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", prefix + to);
  address.set(read());
}

type Params = Record<string, string | null | undefined>;

/** A path with a query. Empty values are left out. */
export function withParams(path: string, values: Params): string {
  const kept = Object.entries(values).filter((entry): entry is [string, string] => !!entry[1]);
  return kept.length ? `${path}?${new URLSearchParams(kept)}` : path;
}

/** Change some of the query in place; null removes a name. */
export function setParams(changes: Params): void {
  const { path, params } = address.get();
  navigate(withParams(path, { ...Object.fromEntries(params), ...changes }), { replace: true });
}

export const sessionPath = (id: string, params: Params = {}): string =>
  withParams(`/sessions/${toSegment(id)}`, params);

/** The reverse of `sessionPath`. Null for any other path, or one that was cut short. */
export function sessionIdIn(path: string): string | null {
  try {
    return fromSegment(/^\/sessions\/(.*?)\/?$/.exec(path)?.[1] ?? "") || null;
  } catch {
    return null;
  }
}

export function Link({ to, ...props }: { to: string } & ComponentProps<"a">) {
  return (
    <a
      {...props}
      href={prefix + to}
      onClick={(event) => {
        if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
        event.preventDefault();
        navigate(to);
      }}
    />
  );
}
