import { Link, X } from "lucide-react";
import type { ReactNode } from "react";
import { Button, CopyButton, Status } from "@/ui";
import { deselect } from "@/workspace/selection";

interface Props {
  icon: ReactNode;
  /** What sort of thing is selected, such as "Tool call". */
  kind: string;
  title: string;
  status?: string;
}

export function PanelHeader({ icon, kind, title, status }: Props) {
  return (
    <div className="panel-header">
      <div className="row">
        {icon}
        <span className="eyebrow grow">{kind}</span>
        <CopyButton icon={Link} text={() => location.href} label="Copy a link to this" />
        <Button
          variant="quiet"
          icon={X}
          label="Clear the selection"
          shortcut="deselect"
          onClick={deselect}
        />
      </div>
      <div className="row">
        <h2 className="clamp grow" title={title}>
          {title}
        </h2>
        {status && <Status status={status} />}
      </div>
    </div>
  );
}
