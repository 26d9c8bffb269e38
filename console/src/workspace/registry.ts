/** What a session's workspace is made of. One line adds a part; load new ones with `lazy`. */
import { ChartNoAxesGantt, type LucideIcon, Map, Network, Route, Workflow } from "lucide-react";
import { type ComponentType, lazy } from "react";
import { DriftReview } from "@/drift/DriftReview";
import { AgentPanel } from "@/inspector/AgentPanel";
import { SpanPanel } from "@/inspector/SpanPanel";
import { TaskPanel } from "@/inspector/TaskPanel";
import { Notes } from "@/notes/Notes";
import { TimelineTab } from "@/timeline/TimelineTab";
import type { Selection } from "./selection";

/** The views. Each fills a flex column and does its own scrolling. The first is the default. */
// prettier-ignore
export const TABS: { id: string; title: string; icon: LucideIcon; view: ComponentType }[] = [
  { id: "timeline", title: "Timeline", icon: ChartNoAxesGantt, view: TimelineTab },
  { id: "plan", title: "Plan", icon: Map, view: lazy(() => import("@/plan/PlanTab")) },
  { id: "graph", title: "Graph", icon: Network, view: lazy(() => import("@/graph/GraphTab")) },
  { id: "trajectory", title: "Trajectory", icon: Route, view: lazy(() => import("@/trajectory/TrajectoryTab")) },
  { id: "flow", title: "Flow", icon: Workflow, view: lazy(() => import("@/flow/FlowTab")) },
];

/** What the inspector shows for each kind of selection. A panel starts with a `PanelHeader`. */
export const PANELS: Record<string, ComponentType<{ id: string }> | undefined> = {
  span: SpanPanel,
  task: TaskPanel,
  agent: AgentPanel,
  tool: lazy(() => import("@/graph/ToolPanel")),
  intervention: lazy(() => import("@/trajectory/InterventionPanel")),
  moment: lazy(() => import("@/notes/MomentPanel")),
};

/** Shown under every panel. The selection is null under the session's overview. */
export const PANEL_FOOTERS: ComponentType<{ selection: Selection | null }>[] = [Notes, DriftReview];
