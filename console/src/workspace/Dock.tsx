import { type ReactNode, useRef } from "react";
import { preference, useStore } from "@/lib/store";
import { clamp } from "@/timeline/core/search";

const [NARROWEST, WIDEST] = [300, 900];
const savedWidth = preference<string>("dock-width", "");

/** The column beside the view. It is as wide as it was last dragged, and gone while empty. */
export function Dock({ children }: { children: ReactNode }) {
  const dock = useRef<HTMLDivElement>(null);
  const width = Number(useStore(savedWidth)) || clamp(Math.round(innerWidth * 0.26), 330, 480);
  const resize = (to: number) => savedWidth.set(String(Math.round(clamp(to, NARROWEST, WIDEST))));
  return (
    <div ref={dock} className="dock" style={{ width }}>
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
          resize(dock.current!.getBoundingClientRect().right - event.clientX - 5);
        }}
        onKeyDown={(event) => {
          const step = { ArrowLeft: 40, ArrowRight: -40 }[event.key];
          if (!step) return;
          event.preventDefault();
          resize(width + step);
        }}
      />
      {children}
    </div>
  );
}
