/** The one selection that all views share. It lives in the address: `?select=task.draft`. */
import { useMemo } from "react";
import { setParams, useAddress } from "@/lib/router";

export interface Selection {
  /** A key of `PANELS`. A span's id is its `Span.key`; a moment's is its time. */
  kind: string;
  id: string;
}

/** The `select` parameter, for links from outside the workspace. */
export const selectParam = (kind: string, id: string): string => `${kind}.${id}`;

export const select = (kind: string, id: string): void =>
  setParams({ select: selectParam(kind, id) });

export const deselect = (): void => setParams({ select: null });

export function useSelection(): Selection | null {
  const value = useAddress().params.get("select") ?? "";
  return useMemo(() => {
    const dot = value.indexOf(".");
    return dot > 0 ? { kind: value.slice(0, dot), id: value.slice(dot + 1) } : null;
  }, [value]);
}

/** The id of the selection, if it is of this kind. */
export function useSelected(kind: string): string | null {
  const selection = useSelection();
  return selection?.kind === kind ? selection.id : null;
}
