import { Search } from "lucide-react";
import { type ComponentProps, type ReactNode, useRef, useState } from "react";
import { count } from "@/lib/format";
import { useShortcut } from "@/lib/shortcuts";
import { CopyButton } from "./Button";

interface Titled {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}

/** A top-level page: its heading, and a body that scrolls. */
export function Page({ title, actions, children, narrow }: Titled & { narrow?: boolean }) {
  return (
    <div className="page" data-narrow={narrow}>
      <header className="row">
        <h1 className="grow">{title}</h1>
        {actions}
      </header>
      {children}
    </div>
  );
}

/** A titled part of an inspector panel or a page. */
export function Section({ title, actions, children }: Titled) {
  return (
    <section className="section">
      <div className="row">
        <h2 className="eyebrow grow">{title}</h2>
        {actions}
      </div>
      {children}
    </section>
  );
}

/** Names with values. Those with no value are left out. */
export function Facts({ items }: { items: readonly (readonly [string, ReactNode])[] }) {
  return (
    <dl className="facts">
      {items.map(
        ([name, value], index) =>
          !!value && (
            <div key={index}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** Users' text, exactly as written. A long one opens on request, a part at a time. */
export function Text({ children: text, limit = 1200 }: { children: string; limit?: number }) {
  const [extra, setExtra] = useState(0);
  const hidden = text.length - limit - extra;
  if (hidden < limit / 4) return <span className="prose">{text}</span>;
  return (
    <span className="prose">
      {text.slice(0, limit + extra)}…{" "}
      <button type="button" className="link" onClick={() => setExtra(extra * 2 + 50_000)}>
        Show more ({count(hidden)} characters)
      </button>
    </span>
  );
}

export function CodeBlock({ code, label }: { code: string; label: string }) {
  return (
    <div className="code-block">
      <pre>
        <Text limit={4000}>{code}</Text>
      </pre>
      <CopyButton text={code} label={`Copy ${label}`} />
    </div>
  );
}

/** The page's one search box. "/" goes to it. */
export function SearchField({ label, ...props }: { label: string } & ComponentProps<"input">) {
  const ref = useRef<HTMLInputElement>(null);
  useShortcut("find", () => ref.current?.select());
  return (
    <div className="search-field">
      <Search aria-hidden />
      <input ref={ref} type="search" aria-label={label} placeholder={label} {...props} />
      {!props.value && <kbd aria-hidden>/</kbd>}
    </div>
  );
}
