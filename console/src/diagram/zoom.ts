import {
  type RefObject,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { useShortcut } from "@/lib/shortcuts";
import { clamp } from "@/timeline/core/search";
import type { Point, Size } from "./layout";

/** A diagram shrinks to fit only as far as its text stays easy to read. */
const LEGIBLE = 0.78;

/** The scale of a drawing of this size, in the scrolling element that is given `frame`. */
export function useZoom(drawing: Size) {
  const frame = useRef<HTMLDivElement>(null);
  const room = useSize(frame);
  const [chosen, setChosen] = useState<number | null>(null);
  const wide = room.width / drawing.width;
  const whole = Math.min(1, wide, room.height / drawing.height);
  const scale = chosen ?? clamp(whole < LEGIBLE ? wide : whole, LEGIBLE, 1);

  // What is in the middle stays there.
  const middle = useRef<Point | null>(null);
  const choose = (next: number | null) => {
    const view = frame.current!;
    middle.current = {
      x: (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth,
      y: (view.scrollTop + view.clientHeight / 2) / view.scrollHeight,
    };
    setChosen(next);
  };
  useLayoutEffect(() => {
    const view = frame.current!;
    if (!middle.current) return;
    const { x, y } = middle.current;
    view.scrollTo(
      x * view.scrollWidth - view.clientWidth / 2,
      y * view.scrollHeight - view.clientHeight / 2,
    );
  }, [chosen]);

  const zoom = (factor: number) => choose(clamp(scale * factor, Math.min(whole, 0.2), 2));
  const fit = () => choose(chosen === null && whole < LEGIBLE ? whole : null);
  useShortcut("zoomIn", () => zoom(1.25));
  useShortcut("zoomOut", () => zoom(0.8));
  useShortcut("fit", fit);
  const pinch = useEffectEvent((event: WheelEvent) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 120));
  });
  useEffect(() => {
    const view = frame.current!;
    const listener = (event: WheelEvent) => pinch(event);
    view.addEventListener("wheel", listener, { passive: false });
    return () => view.removeEventListener("wheel", listener);
  }, []);

  return { frame, scale, measured: room.width > 0, zoom, fit };
}

/** Of the parent, so that a scroll bar coming or going can't change it. */
function useSize(ref: RefObject<HTMLElement | null>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current!.parentElement!;
    const measure = () =>
      setSize({ width: element.clientWidth - 12, height: element.clientHeight - 12 });
    const resizing = new ResizeObserver(measure);
    resizing.observe(element);
    measure();
    return () => resizing.disconnect();
  }, [ref]);
  return size;
}
