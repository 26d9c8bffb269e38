import "./diagram.css";

import { Maximize, ZoomIn, ZoomOut } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent, useId, useMemo } from "react";
import { Button, type Tone } from "@/ui";
import { place, type Size, type Structure } from "./layout";
import { placeStar } from "./star";
import { useZoom } from "./zoom";

export interface DiagramNode extends Size {
  id: string;
  content: ReactNode;
}

export interface DiagramEdge {
  from: string;
  to: string;
  label?: string;
  /** The layout leaves no room for the label, so showing it moves nothing. */
  floating?: boolean;
  tone?: Tone;
  look?: "dashed" | "active" | "faded";
  /** It ends at a junction, so it has no arrowhead. */
  plain?: boolean;
}

interface Props {
  label: string;
  nodes: DiagramNode[];
  edges: DiagramEdge[];
  /** Left to right, or else top to bottom. */
  across: boolean;
  gap: number;
  /** If one node touches all the others, put them in a ring around it. */
  star?: boolean;
  /** The node to bring into view. */
  focus?: string | null;
}

const TONES: Tone[] = ["neutral", "live", "good", "warn", "bad"];

/** Cards joined by arrows. It is laid out again only when its shape changes. */
export function Diagram({ label, nodes, edges: given, across, gap, star, focus }: Props) {
  const index = new Map(nodes.map((node, at) => [node.id, at]));
  const edges = given.filter(({ from, to }) => from !== to && index.has(from) && index.has(to));
  const shape = JSON.stringify({
    nodes: nodes.map(({ width, height }) => ({ width, height })),
    edges: edges.map(({ from, to, label, floating, plain }) => ({
      slack: plain,
      from: index.get(from)!,
      to: index.get(to)!,
      label: label && !floating ? { width: label.length > 12 ? 110 : 80, height: 18 } : undefined,
    })),
    across,
    gap,
  } satisfies Structure);
  const placed = useMemo(() => {
    const structure = JSON.parse(shape) as Structure;
    return (star && placeStar(structure)) || place(structure);
  }, [shape, star]);

  const { frame, scale, measured, zoom, fit } = useZoom(placed);

  const target = index.get(focus ?? "");
  const reveal = useEffectEvent((at: number) => {
    const node = frame.current!.querySelectorAll(".diagram-node")[at];
    node?.scrollIntoView({ block: "nearest", inline: across ? "nearest" : "center" });
  });
  useEffect(() => reveal(0), [measured]);
  useEffect(() => {
    if (target !== undefined) reveal(target);
  }, [focus, target, measured]);

  const arrow = useId();
  return (
    <div className="diagram">
      <div
        ref={frame}
        className="diagram-frame"
        role="group"
        aria-label={label}
        tabIndex={0}
        onPointerDown={({ currentTarget, target, pointerId, pointerType }) => {
          const onGround = target !== currentTarget && !(target as Element).closest("button");
          if (pointerType === "mouse" && onGround) currentTarget.setPointerCapture(pointerId);
        }}
        onPointerMove={({ currentTarget, pointerId, movementX, movementY }) => {
          if (currentTarget.hasPointerCapture(pointerId)) {
            currentTarget.scrollBy(-movementX, -movementY);
          }
        }}
      >
        <div style={{ width: placed.width * scale, height: placed.height * scale }}>
          <div style={{ scale }}>
            <svg width={placed.width} height={placed.height} aria-hidden>
              {TONES.map((tone) => (
                <marker key={tone} id={arrow + tone} data-tone={tone} {...ARROWHEAD}>
                  <path d="M0,0.5L7,4L0,7.5Z" />
                </marker>
              ))}
              {edges.map(({ tone = "neutral", look, plain }, at) => (
                <path
                  key={at}
                  d={placed.edges[at].path}
                  data-tone={tone}
                  data-look={look}
                  markerEnd={plain ? undefined : `url(#${arrow}${tone})`}
                />
              ))}
            </svg>
            {edges.map(({ label, tone = "neutral" }, at) => {
              const { x: left, y: top } = placed.edges[at].label;
              return (
                label && (
                  <span key={at} className="diagram-label" data-tone={tone} style={{ left, top }}>
                    {label}
                  </span>
                )
              );
            })}
            {nodes.map(({ id, width, height, content }, at) => {
              const { x, y } = placed.nodes[at];
              const box = { left: x - width / 2, top: y - height / 2, width, height };
              return (
                <div key={id} className="diagram-node" style={box}>
                  {content}
                </div>
              );
            })}
          </div>
        </div>
      </div>
      <div className="diagram-zoom card">
        <Button
          variant="quiet"
          icon={ZoomOut}
          label="Zoom out"
          shortcut="zoomOut"
          onClick={() => zoom(0.8)}
        />
        <Button
          variant="quiet"
          icon={ZoomIn}
          label="Zoom in"
          shortcut="zoomIn"
          onClick={() => zoom(1.25)}
        />
        <Button variant="quiet" icon={Maximize} label="Fit" shortcut="fit" onClick={fit} />
      </div>
    </div>
  );
}

const ARROWHEAD = {
  markerWidth: 8,
  markerHeight: 8,
  refX: 6.5,
  refY: 4,
  orient: "auto",
  markerUnits: "userSpaceOnUse",
};
