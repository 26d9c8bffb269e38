import type { ReactNode } from "react";
import { ErrorText } from "@/ui";

interface Props {
  title: string;
  action?: ReactNode;
  /** "Actions" is a heading only for screen readers. */
  columns: string[];
  error: Error | null;
  rows: ReactNode[] | undefined;
  empty?: string;
  children?: ReactNode;
}

/** A card that lists people, tokens or audit entries. */
export function Table({ title, action, columns, error, rows, empty, children }: Props) {
  return (
    <section className="access-table card" aria-label={title}>
      <div className="row">
        <h2 className="grow">{title}</h2>
        {action}
      </div>
      <ErrorText error={error} />
      {rows?.length === 0 && <p className="faint">{empty}</p>}
      {!!rows?.length && (
        <table>
          <thead>
            <tr>
              {columns.map((name) => (
                <th key={name}>
                  <span className={name === "Actions" ? "unseen" : undefined}>{name}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>{rows}</tbody>
        </table>
      )}
      {children}
    </section>
  );
}
