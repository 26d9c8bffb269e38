/** What a session's workspace is made of. One line adds a part; load new ones with `lazy`. */
import { ChartNoAxesGantt, type LucideIcon } from "lucide-react";
import type { ComponentType } from "react";
import { DriftReview } from "@/drift/DriftReview";
import { AgentPanel } from "@/inspector/AgentPanel";
import { SpanPanel } from "@/inspector/SpanPanel";
import { TaskPanel } from "@/inspector/TaskPanel";
import { TimelineTab } from "@/timeline/TimelineTab";
import type { Selection } from "./selection";

/** The views. Each fills a flex column and does its own scrolling. The first is the default. */
// prettier-ignore
export const TABS: { id: string; title: string; icon: LucideIcon; view: ComponentType }[] = [
  { id: "timeline", title: "Timeline", icon: ChartNoAxesGantt, view: TimelineTab },
];

/** What the inspector shows for each kind of selection. A panel starts with a `PanelHeader`. */
export const PANELS: Record<string, ComponentType<{ id: string }> | undefined> = {
  span: SpanPanel,
  task: TaskPanel,
  agent: AgentPanel,
};

/** Shown under every panel. The selection is null under the session's overview. */
export const PANEL_FOOTERS: ComponentType<{ selection: Selection | null }>[] = [DriftReview];
