import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { toSegment } from "@/lib/paths";
import type { components, paths } from "./schema.gen";

export type Schema = components["schemas"];

export const api = createClient<paths>({
  baseUrl: document.baseURI,
  pathSerializer: (path, ids) =>
    path.replace(/\{(\w+)\}/g, (_, name: string) => toSegment(String(ids[name]))),
});

export class ApiError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** The body of a successful reply. Otherwise throws an `ApiError` that a person can read. */
export async function unwrap<T>(
  request: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError("The server can't be reached.", 0);
  });
  if (response.ok) return data as T;
  const { detail } = (error ?? {}) as { detail?: string };
  throw new ApiError(detail ?? `The server answered ${response.status}.`, response.status);
}

// The live socket says when to fetch again. The server is often local, so being offline
// must not hold requests back.
export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: false, refetchOnWindowFocus: false, networkMode: "always", gcTime: 30_000 },
    mutations: { networkMode: "always" },
  },
});

/** Fetch these queries again. A request in flight may predate the change, so it is let finish. */
export async function refetch(queryKey: readonly unknown[]): Promise<void> {
  const join = () => queries.invalidateQueries({ queryKey }, { cancelRefetch: false });
  if (queries.isFetching({ queryKey })) await join();
  await join();
}
