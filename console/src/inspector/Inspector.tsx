import "./inspector.css";

import { useRef } from "react";
import { preference, useStore } from "@/lib/store";
import { clamp } from "@/timeline/core/search";
import { Boundary } from "@/ui";
import { PANEL_FOOTERS, PANELS } from "@/workspace/registry";
import { useSelection } from "@/workspace/selection";
import { Overview } from "./Overview";

const [NARROWEST, WIDEST] = [300, 900];
const savedWidth = preference<string>("inspector-width", "");

/** The selection in detail or, with none, the session at a glance. */
export function Inspector() {
  const selection = useSelection();
  const Panel = selection && PANELS[selection.kind];
  const aside = useRef<HTMLElement>(null);
  const width = Number(useStore(savedWidth)) || clamp(Math.round(innerWidth * 0.26), 320, 480);
  const resize = (to: number) => savedWidth.set(String(Math.round(clamp(to, NARROWEST, WIDEST))));
  return (
    <aside ref={aside} className="inspector card" aria-label="Inspector" style={{ width }}>
      <div
        className="resizer"
        role="separator"
        aria-label="Inspector width"
        aria-orientation="vertical"
        aria-valuenow={width}
        aria-valuemin={NARROWEST}
        aria-valuemax={WIDEST}
        tabIndex={0}
        onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={(event) => {
          if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
          resize(aside.current!.getBoundingClientRect().right - event.clientX - 5);
        }}
        onKeyDown={(event) => {
          const step = { ArrowLeft: 40, ArrowRight: -40 }[event.key];
          if (!step) return;
          event.preventDefault();
          resize(width + step);
        }}
      />
      <div key={`${selection?.kind}.${selection?.id}`} className="panel" tabIndex={0}>
        <Boundary>
          {Panel ? <Panel id={selection.id} /> : <Overview />}
          {PANEL_FOOTERS.map((Footer, index) => (
            <Footer key={index} selection={Panel ? selection : null} />
          ))}
        </Boundary>
      </div>
    </aside>
  );
}
