import "./inspector.css";

import { Boundary } from "@/ui";
import { PANEL_FOOTERS, PANELS } from "@/workspace/registry";
import { useSelection } from "@/workspace/selection";
import { Overview, SessionFacts } from "./Overview";

/** The selection in detail or, with none, the session at a glance. */
export function Inspector() {
  const selection = useSelection();
  const Panel = selection && PANELS[selection.kind];
  return (
    <aside
      key={`${selection?.kind}.${selection?.id}`}
      className="panel card"
      aria-label="Inspector"
      tabIndex={0}
    >
      <Boundary>
        {Panel ? <Panel id={selection.id} /> : <Overview />}
        {PANEL_FOOTERS.map((Footer, index) => (
          <Footer key={index} selection={Panel ? selection : null} />
        ))}
        {!Panel && <SessionFacts />}
      </Boundary>
    </aside>
  );
}
