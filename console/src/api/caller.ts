/** Who is at this page. The server enforces the rights; the console only shows them. */
import { Store, useStore } from "@/lib/store";
import { api, type Schema } from "./client";

/** Null when signed out. Undefined until the server has answered. */
export const caller = new Store<Schema["Me"] | null | undefined>(undefined);

/** Ask again. If the server can't be reached, what was known stands. */
export async function identify(): Promise<void> {
  const reply = await api.GET("/api/v1/me").catch(() => null);
  if (reply?.response.status === 401) caller.set(null);
  else if (reply?.data) caller.set(reply.data);
}

const HOLDERS = { act: "operators and admins", manage: "admins" };

/** Why the person at this page may not do something, or null if they may. */
export function useBarred(right: keyof typeof HOLDERS): string | null {
  const me = useStore(caller);
  return !me || me.rights.includes(right) ? null : `Only ${HOLDERS[right]} can do this.`;
}
