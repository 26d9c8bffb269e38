import type { ReactNode } from "react";
import { type Selection, select } from "@/workspace/selection";

/** Words that select something else in the same session. */
export function SelectLink({ kind, id, children = id }: Selection & { children?: ReactNode }) {
  return (
    <button type="button" className="link" onClick={() => select(kind, id)}>
      {children}
    </button>
  );
}
