import {
  type PointerEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { dateTime } from "@/lib/format";
import { Elapsed, KindIcon, Status } from "@/ui";
import { useLive } from "@/workspace/context";
import { deselect, select } from "@/workspace/selection";
import { Chart, type Overlay } from "./Chart";
import { NONE } from "./core/table";
import type { Target } from "./paint/scene";

/** A pointer that moves less than this, in pixels, clicked. */
const CLICK = 4;

interface Props {
  overlay: Overlay;
  chart: Chart | null;
  onReady: (chart: Chart) => void;
  /** Shown beside the minimap. */
  children: ReactNode;
}

/** The chart's elements, and what the pointer does on them. */
export function Surface({ overlay, chart, onReady, children }: Props) {
  const live = useLive();
  const scroller = useRef<HTMLDivElement>(null);
  const spacer = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const minimap = useRef<HTMLCanvasElement>(null);
  const lens = useRef<HTMLDivElement>(null);
  const drag = useRef<{ x: number; y: number; moved: boolean }>(null);
  const [tip, setTip] = useState<TipProps | null>(null);

  const create = useEffectEvent(() => {
    const elements = {
      scroller: scroller.current!,
      spacer: spacer.current!,
      canvas: canvas.current!,
      minimap: minimap.current!,
      lens: lens.current!,
    };
    const created = new Chart(live, elements, overlay);
    onReady(created);
    return () => created.destroy();
  });
  useLayoutEffect(() => create(), [live]);
  useEffect(() => chart?.update(overlay), [chart, overlay]);

  // React's own wheel listener is passive, so it can't keep the page from zooming.
  useEffect(() => {
    const surface = canvas.current!;
    const onWheel = (event: WheelEvent) => {
      const lanes = scroller.current!;
      const { deltaX, deltaY } = event;
      if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) chart?.pan(deltaX || deltaY);
      else if (event.ctrlKey || event.metaKey || lanes.scrollHeight <= lanes.clientHeight + 1) {
        // A pinch comes as many small steps, and a wheel as few large ones.
        const step = Math.sign(deltaY) * Math.min(Math.abs(deltaY), 30);
        chart?.zoom(Math.exp(step / 100), event.offsetX);
      } else return;
      event.preventDefault();
      setTip(null);
    };
    surface.addEventListener("wheel", onWheel, { passive: false });
    return () => surface.removeEventListener("wheel", onWheel);
  }, [chart]);

  const under = ({ nativeEvent }: { nativeEvent: MouseEvent }) =>
    chart?.at(nativeEvent.offsetX, nativeEvent.offsetY) ?? NONE;

  function point(event: PointerEvent, hit: Target | number) {
    chart?.hover(typeof hit === "number" ? hit : NONE);
    setTip(hit === NONE ? null : { hit, x: event.clientX, y: event.clientY });
  }

  function onPointerMove(event: PointerEvent) {
    const from = drag.current;
    if (!from) return point(event, under(event));
    const [dx, dy] = [from.x - event.clientX, from.y - event.clientY];
    if (!from.moved && Math.hypot(dx, dy) < CLICK) return;
    drag.current = { x: event.clientX, y: event.clientY, moved: true };
    point(event, NONE);
    if (dx) chart?.pan(dx);
    scroller.current!.scrollTop += dy;
  }

  function onPointerUp(event: PointerEvent) {
    const clicked = drag.current?.moved === false;
    drag.current = null;
    if (!clicked) return;
    const hit = under(event);
    if (hit === NONE) deselect();
    else if (typeof hit === "number") select("span", live.layout.spans.get(hit).key);
    else if (hit.kind === "fold") chart?.toggleFold(hit.id);
    else select(hit.kind, hit.id);
  }

  function scrub(event: PointerEvent) {
    if (event.type === "pointerdown") event.currentTarget.setPointerCapture(event.pointerId);
    if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
    chart?.jump(event.nativeEvent.offsetX / event.currentTarget.clientWidth);
  }

  return (
    <>
      <div ref={scroller} className="chart" tabIndex={0} role="group" aria-label="Lanes">
        <div ref={spacer}>
          <div className="chart-pin">
            <canvas
              ref={canvas}
              role="img"
              aria-label="Timeline"
              data-pointing={tip !== null}
              onPointerDown={(event) => {
                if (event.button !== 0) return;
                event.currentTarget.setPointerCapture(event.pointerId);
                drag.current = { x: event.clientX, y: event.clientY, moved: false };
              }}
              onPointerMove={onPointerMove}
              onPointerUp={onPointerUp}
              onPointerCancel={() => (drag.current = null)}
              onPointerLeave={(event) => point(event, NONE)}
              onDoubleClick={(event) => {
                const hit = under(event);
                if (typeof hit !== "number" || hit === NONE) return;
                chart?.zoomTo(live.layout.spans.start[hit], live.layout.spans.end[hit]);
              }}
            />
          </div>
        </div>
      </div>
      <div className="minimap">
        {children}
        <div aria-hidden>
          <canvas ref={minimap} onPointerDown={scrub} onPointerMove={scrub} />
          <div ref={lens} className="lens" />
        </div>
      </div>
      {tip && <Tip {...tip} />}
    </>
  );
}

interface TipProps {
  hit: Target | number;
  x: number;
  y: number;
}

function Tip({ hit, x, y }: TipProps) {
  const { spans } = useLive().layout;
  const style =
    x < innerWidth / 2 ? { left: x + 12, top: y + 16 } : { right: innerWidth - x + 8, top: y + 16 };
  if (typeof hit !== "number") {
    return (
      <div className="tip" role="tooltip" style={style}>
        <span className="clamp">
          {hit.kind === "moment" ? dateTime(Number(hit.id)) : hit.title}
        </span>
      </div>
    );
  }
  if (hit >= spans.size) return null;
  const span = spans.get(hit);
  return (
    <div className="tip row" role="tooltip" style={style}>
      <KindIcon kind={span.kind} />
      <strong className="clamp">{span.name}</strong>
      <span className="faint">
        <Elapsed start={span.start} end={span.end} />
      </span>
      {span.status !== "ok" && <Status status={span.status} />}
    </div>
  );
}
