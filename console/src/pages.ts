/** The console's pages, in the order of the rail. One line adds one. */
import {
  Bell,
  Bot,
  ChartColumn,
  Inbox,
  List,
  type LucideIcon,
  Settings,
  UsersRound,
  Workflow,
} from "lucide-react";
import { type ComponentType, lazy } from "react";
import { InboxPage, PendingCount } from "./requests/InboxPage";
import { SessionsPage } from "./sessions/SessionsPage";

interface PageEntry {
  path: string;
  title: string;
  icon: LucideIcon;
  view: ComponentType;
  /** Drawn on the rail's icon. */
  badge?: ComponentType;
}

// prettier-ignore
export const PAGES: PageEntry[] = [
  { path: "/sessions", title: "Sessions", icon: List, view: SessionsPage },
  { path: "/agents", title: "Agents", icon: Bot, view: lazy(() => import("./agents/AgentsPage")) },
  { path: "/inbox", title: "Inbox", icon: Inbox, view: InboxPage, badge: PendingCount },
  { path: "/flows", title: "Flows", icon: Workflow, view: lazy(() => import("./flow/FlowsPage")) },
  { path: "/insights", title: "Insights", icon: ChartColumn, view: lazy(() => import("./insights/InsightsPage")) },
  { path: "/alerts", title: "Alerts", icon: Bell, view: lazy(() => import("./alerts/AlertsPage")) },
  { path: "/team", title: "Team", icon: UsersRound, view: lazy(() => import("./accounts/TeamPage")) },
  { path: "/settings", title: "Settings", icon: Settings, view: lazy(() => import("./settings/SettingsPage")) },
];
