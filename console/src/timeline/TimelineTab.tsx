import "./timeline.css";

import {
  ChartNoAxesGantt,
  FoldHorizontal,
  ListOrdered,
  Maximize,
  Radio,
  Waypoints,
  ZoomIn,
  ZoomOut,
} from "lucide-react";
import { useDeferredValue, useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { plural } from "@/lib/format";
import { setParams, useAddress } from "@/lib/router";
import { useShortcut } from "@/lib/shortcuts";
import { preference, useStore } from "@/lib/store";
import { Button, Empty, kindName, SearchField } from "@/ui";
import { useSpans } from "@/workspace/context";
import type { Chart } from "./Chart";
import { criticalPath } from "./core/critical";
import { findSpans } from "./core/find";
import { LiveStrip } from "./LiveStrip";
import { useNavigation } from "./navigation";
import { extentOf, useOverlay } from "./overlay";
import { Steps } from "./Steps";
import { Surface } from "./Surface";

const idleTime = preference<"collapsed" | "shown">("idle-time", "collapsed");
const stepList = preference<"open" | "closed">("steps", "closed");
const ZOOM = 1.6;
const PAN = 120;

export function TimelineTab() {
  if (useSpans().layout.order.length > 0) return <Timeline />;
  return (
    <Empty icon={ChartNoAxesGantt} title="No spans yet">
      <p>Model calls and tool calls appear here as they start.</p>
    </Empty>
  );
}

function Timeline() {
  const { layout, version } = useSpans();
  const { params } = useAddress();
  const typed = params.get("find") ?? "";
  const wanted = useDeferredValue(typed).trim();
  const critical = params.has("critical");
  const emphasised = useMemo(
    () => (wanted ? findSpans(layout, wanted) : critical ? criticalPath(layout) : null),
    // eslint-disable-next-line react-hooks/exhaustive-deps -- the layout changes in place
    [layout, version, wanted, critical],
  );
  const collapsed = useStore(idleTime) === "collapsed";
  const overlay = useOverlay(emphasised, collapsed);
  const [chart, setChart] = useState<Chart | null>(null);
  const step = useNavigation(layout, overlay);

  // The search lags the typing, and Enter must not step through its earlier matches.
  const heldStep = useRef<1 | -1 | null>(null);
  const stepToMatch = (direction: 1 | -1) => {
    if (wanted === typed.trim()) step(direction);
    else heldStep.current = direction;
  };
  const releaseStep = useEffectEvent(() => {
    if (heldStep.current) step(heldStep.current);
    heldStep.current = null;
  });
  useEffect(() => releaseStep(), [wanted]);

  const extent = extentOf(overlay, layout);
  const reveal = useEffectEvent(() => extent && chart?.reveal(...extent));
  useEffect(() => void reveal(), [chart, overlay.selection]);
  useShortcut("zoomToSelection", () => extent && chart?.zoomTo(extent[0], extent[1]), !!extent);

  const toggleCritical = () => setParams({ critical: critical ? null : "1", find: null });
  const listed = useStore(stepList) === "open";
  const toggleList = () => stepList.set(listed ? "closed" : "open");
  const toggleIdle = () => idleTime.set(collapsed ? "shown" : "collapsed");
  useShortcut("criticalPath", toggleCritical);
  useShortcut("idle", toggleIdle);
  useShortcut("steps", toggleList);

  return (
    <div className="timeline" data-listed={listed || !!emphasised}>
      <div className="toolbar">
        {emphasised ? (
          <span className="faint clip grow" role="status">
            {plural(emphasised.length, "step")} {wanted ? "found" : "set the pace"}
          </span>
        ) : overlay.live ? (
          <LiveStrip layout={layout} />
        ) : (
          <Legend />
        )}
        <SearchField
          label="Find a step"
          value={typed}
          onChange={(event) => setParams({ find: event.target.value, critical: null })}
          onKeyDown={(event) => event.key === "Enter" && stepToMatch(event.shiftKey ? -1 : 1)}
        />
        <Button
          variant="quiet"
          icon={Waypoints}
          label="Show the critical path"
          shortcut="criticalPath"
          aria-pressed={critical}
          onClick={toggleCritical}
        />
        <Button
          variant="quiet"
          icon={FoldHorizontal}
          label="Collapse idle time"
          shortcut="idle"
          aria-pressed={collapsed}
          onClick={toggleIdle}
        />
        <Button
          variant="quiet"
          icon={ListOrdered}
          label="Make room for the list of steps"
          shortcut="steps"
          aria-pressed={listed}
          onClick={toggleList}
        />
      </div>
      <Surface overlay={overlay} chart={chart} onReady={setChart}>
        <div className="view-controls">
          {chart && <ViewControls chart={chart} live={overlay.live} />}
        </div>
      </Surface>
      <Steps
        key={wanted || String(critical)}
        layout={layout}
        track={emphasised ?? layout.order}
        live={overlay.live}
      />
    </div>
  );
}

function Legend() {
  return (
    <ul className="legend grow faint" aria-label="Colours">
      {["agent", "llm", "tool", "handoff", "human"].map((kind) => (
        <li key={kind}>
          <i style={{ background: `var(--kind-${kind})` }} />
          {kindName(kind)}
        </li>
      ))}
    </ul>
  );
}

function ViewControls({ chart, live }: { chart: Chart; live: boolean }) {
  const mode = useStore(chart.mode);
  const zoomIn = () => chart.zoom(1 / ZOOM);
  const zoomOut = () => chart.zoom(ZOOM);
  useShortcut("zoomIn", zoomIn);
  useShortcut("zoomOut", zoomOut);
  useShortcut("panLeft", () => chart.pan(-PAN));
  useShortcut("panRight", () => chart.pan(PAN));
  useShortcut("fit", () => chart.fit());
  useShortcut("follow", () => chart.follow(), live);
  return (
    <>
      <Button
        variant="quiet"
        icon={ZoomOut}
        label="Zoom out"
        shortcut="zoomOut"
        onClick={zoomOut}
      />
      <Button variant="quiet" icon={ZoomIn} label="Zoom in" shortcut="zoomIn" onClick={zoomIn} />
      <Button
        variant="quiet"
        icon={Maximize}
        label="Fit the whole session"
        shortcut="fit"
        aria-pressed={mode === "fit"}
        onClick={() => chart.fit()}
      />
      {live && (
        <Button
          variant="quiet"
          icon={Radio}
          label="Follow live"
          shortcut="follow"
          aria-pressed={mode === "follow"}
          onClick={() => chart.follow()}
        />
      )}
    </>
  );
}
