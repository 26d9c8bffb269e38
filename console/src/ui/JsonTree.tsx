import { ChevronRight } from "lucide-react";
import { useState } from "react";
import { count, plural } from "@/lib/format";
import { hasMembers } from "@/lib/json";
import { Text } from "./content";

const PAGE = 100;

/**
 * Any JSON value. Only what is open is rendered, so size and depth cost nothing.
 * `expanded` opens more of it at first, for a value that someone must read to approve.
 */
export function JsonTree({ value, expanded }: { value: unknown; expanded?: boolean }) {
  return (
    <div className="json mono">
      {hasMembers(value) ? (
        <Members of={value} levels={expanded ? 8 : 2} />
      ) : (
        <Leaf value={value} />
      )}
    </div>
  );
}

function Members({ of, levels }: { of: object; levels: number }) {
  const [shown, setShown] = useState(PAGE);
  const entries = Object.entries(of as Record<string, unknown>);
  return (
    <ul>
      {entries.slice(0, shown).map(([name, value]) => (
        <li key={name}>
          {hasMembers(value) ? (
            <Branch name={name} value={value} levels={entries.length > 12 ? 0 : levels} />
          ) : (
            <>
              <span className="json-name">{name}:</span> <Leaf value={value} />
            </>
          )}
        </li>
      ))}
      {entries.length > shown && (
        <li>
          <button type="button" className="link" onClick={() => setShown(shown * 4)}>
            Show more ({count(entries.length - shown)} left)
          </button>
        </li>
      )}
    </ul>
  );
}

function Branch({ name, value, levels }: { name: string; value: object; levels: number }) {
  const [open, setOpen] = useState(levels > 0);
  return (
    <>
      <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        <ChevronRight aria-hidden />
        <span className="json-name">{name}</span>{" "}
        <span className="faint">
          {plural(Object.keys(value).length, Array.isArray(value) ? "item" : "field")}
        </span>
      </button>
      {open && <Members of={value} levels={levels - 1} />}
    </>
  );
}

function Leaf({ value }: { value: unknown }) {
  if (typeof value === "string" && value) return <Text limit={600}>{value}</Text>;
  return <span className="json-literal">{JSON.stringify(value)}</span>;
}
