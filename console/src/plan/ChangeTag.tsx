import { Minus, Pencil, Plus } from "lucide-react";
import { label } from "@/lib/format";

const LOOKS = {
  added: ["good", Plus],
  removed: ["neutral", Minus],
  changed: ["live", Pencil],
} as const;

/** What a revision did to a task, in a word and a shape. */
export function ChangeTag({ change }: { change: keyof typeof LOOKS }) {
  const [tone, Icon] = LOOKS[change];
  return (
    <span className="change-tag" data-tone={tone}>
      <Icon aria-hidden />
      {label(change)}
    </span>
  );
}
