import type { ComponentProps } from "react";
import type { Tone } from "@/ui";

interface Props extends Omit<ComponentProps<"button">, "onSelect"> {
  tone?: Tone;
  selected?: boolean;
  /** Drawn dashed: it is not, or no longer, a step of its own. */
  ghost?: boolean;
}

/** A node of a diagram. With no `onClick` it is only read. */
export function Card({ tone = "neutral", selected, ghost, onClick, title, children }: Props) {
  const shared = { className: "diagram-card", "data-tone": tone, "data-ghost": ghost || undefined };
  return onClick ? (
    <button type="button" {...shared} title={title} aria-pressed={selected} onClick={onClick}>
      {children}
    </button>
  ) : (
    <div {...shared} title={title}>
      {children}
    </div>
  );
}
