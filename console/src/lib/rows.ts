import { useLayoutEffect, useRef, useState } from "react";

const SPARE = 8;

/** Which of `count` rows of equal height to render in the scrolling element given `ref`. */
export function useRows(count: number, height: number) {
  const ref = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [rows, setRows] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current!;
    const measure = () => {
      setTop(Math.floor(element.scrollTop / height));
      setRows(Math.ceil(element.clientHeight / height));
    };
    const resizing = new ResizeObserver(measure);
    resizing.observe(element);
    element.addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      resizing.disconnect();
      element.removeEventListener("scroll", measure);
    };
  }, [height]);
  const first = Math.max(0, Math.min(top, count - rows) - SPARE);
  return { ref, first, last: Math.min(count, first + rows + 2 * SPARE) };
}
