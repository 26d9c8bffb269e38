import "./workspace.css";

import { PanelRight, SearchX } from "lucide-react";
import { useState } from "react";
import type { LiveSession } from "@/api/session";
import { useTitle } from "@/app/title";
import { Inspector } from "@/inspector/Inspector";
import { Link, setParams, useAddress } from "@/lib/router";
import { useShortcut } from "@/lib/shortcuts";
import { useStore } from "@/lib/store";
import { SessionRequests } from "@/requests/SessionRequests";
import { Boundary, Button, Empty, Loading } from "@/ui";
import { LiveContext, SessionContext } from "./context";
import { Dock } from "./Dock";
import { Header } from "./Header";
import { Helm } from "./Helm";
import { TABS } from "./registry";
import { deselect, useSelection } from "./selection";
import { TaskStrip } from "./TaskStrip";

export function Workspace({ live }: { live: LiveSession }) {
  const session = useStore(live.detail);
  useTitle(session?.title ?? "Session");
  if (session === undefined) return <Loading what="the session" />;
  if (session === null) {
    return (
      <Empty icon={SearchX} title="No such session">
        <p>
          Nothing is stored under <code>{live.id}</code>. If an agent starts it, it will open here.
        </p>
        <Link to="/sessions">All sessions</Link>
      </Empty>
    );
  }
  return (
    <LiveContext value={live}>
      <SessionContext value={session}>
        <Panes />
      </SessionContext>
    </LiveContext>
  );
}

function Panes() {
  const selection = useSelection();
  // On a small screen the overview gives way to the view, until something is selected.
  const [pinned, setPinned] = useState(() => innerWidth >= 1200);
  const open = pinned || selection !== null;
  const toggle = () => {
    if (open) deselect();
    setPinned(!open);
  };
  useShortcut("inspector", toggle);
  useShortcut("deselect", deselect, selection !== null);

  const wanted = useAddress().params.get("view");
  const at = Math.max(
    0,
    TABS.findIndex(({ id }) => id === wanted),
  );
  const show = (index: number) => {
    const { id } = TABS.at(index % TABS.length)!;
    setParams({ view: id === TABS[0].id ? null : id });
  };
  useShortcut("nextView", () => show(at + 1));
  useShortcut("previousView", () => show(at - 1));
  const tab = TABS[at];

  return (
    <div className="workspace">
      <Header />
      <TaskStrip />
      <div className="panes">
        <section className="view card" aria-label={tab.title}>
          <nav className="tabs" aria-label="Views">
            {TABS.map(({ id, title, icon: Icon }, index) => (
              <button
                key={id}
                type="button"
                aria-current={index === at}
                onClick={() => show(index)}
              >
                <Icon aria-hidden />
                {title}
              </button>
            ))}
            <Button
              variant="quiet"
              icon={PanelRight}
              label="Inspector"
              shortcut="inspector"
              aria-expanded={open}
              onClick={toggle}
            />
          </nav>
          <Boundary key={tab.id}>
            <tab.view />
          </Boundary>
        </section>
        <Dock>
          <SessionRequests />
          {open && <Inspector />}
        </Dock>
      </div>
      <Helm />
    </div>
  );
}
