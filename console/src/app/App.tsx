import "./app.css";

import { Keyboard, MapPinOff, Search, Unplug } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { AlertBanner } from "@/alerts/AlertBanner";
import { connect, disconnected, watch } from "@/api/live";
import { LiveSession } from "@/api/session";
import { Link, navigate, sessionIdIn, useAddress } from "@/lib/router";
import { keyName, useShortcut } from "@/lib/shortcuts";
import { useStore } from "@/lib/store";
import { scheme, theme } from "@/lib/theme";
import { PAGES } from "@/pages";
import { KeyList } from "@/settings/KeyList";
import { Boundary, Dialog, Empty } from "@/ui";
import { Workspace } from "@/workspace/Workspace";
import { DemoBanner } from "./DemoBanner";
import mark from "./mark.svg";
import { Palette } from "./Palette";
import { useTitle } from "./title";

export function App() {
  const { path } = useAddress();
  const id = sessionIdIn(path);
  const live = useMemo(() => (id ? new LiveSession(id) : null), [id]);
  useEffect(() => watch(live), [live]);
  return (
    <div className="shell">
      <Rail path={path} />
      <main>
        <ConnectionBanner />
        <DemoBanner />
        <AlertBanner />
        <Boundary key={path}>{live ? <Workspace live={live} /> : <PageAt path={path} />}</Boundary>
      </main>
    </div>
  );
}

const pageAt = (path: string) =>
  path === "/" ? PAGES[0] : PAGES.find((page) => `${path}/`.startsWith(`${page.path}/`));

function PageAt({ path }: { path: string }) {
  const page = pageAt(path);
  useTitle(page?.title ?? "Not found");
  if (page) return <page.view />;
  return (
    <Empty icon={MapPinOff} title="No such page">
      <Link to="/sessions">All sessions</Link>
    </Empty>
  );
}

function Rail({ path }: { path: string }) {
  const [dialog, setDialog] = useState<"palette" | "help" | null>(null);
  const close = () => setDialog(null);
  useShortcut("palette", () => setDialog("palette"));
  useShortcut("help", () => setDialog("help"));
  useShortcut("sessions", () => navigate("/sessions"));
  useShortcut("inbox", () => navigate("/inbox"));
  useShortcut("theme", () => theme.set(scheme.get() === "dark" ? "light" : "dark"));
  return (
    <>
      <nav className="rail" aria-label="Pages">
        <img src={mark} alt="Pilothouse" width={40} height={40} />
        {PAGES.map((page) => (
          <Link key={page.path} to={page.path} aria-current={page === pageAt(path) && "page"}>
            <page.icon aria-hidden />
            {page.title}
            {page.badge && <page.badge />}
          </Link>
        ))}
        <button type="button" title={keyName("palette")} onClick={() => setDialog("palette")}>
          <Search aria-hidden />
          Go to
        </button>
        <button type="button" title={keyName("help")} onClick={() => setDialog("help")}>
          <Keyboard aria-hidden />
          Keys
        </button>
      </nav>
      {dialog === "palette" && <Palette onClose={close} />}
      {dialog === "help" && (
        <Dialog title="Keys" variant="wide" onClose={close}>
          <KeyList />
        </Dialog>
      )}
    </>
  );
}

function ConnectionBanner() {
  if (!useStore(disconnected)) return null;
  return (
    <p className="banner" data-tone="warn" role="alert">
      <Unplug aria-hidden />
      <span className="grow">
        <strong>The server can't be reached.</strong> This page may be out of date. It will catch up
        by itself.
      </span>
      <button type="button" onClick={connect}>
        Try now
      </button>
    </p>
  );
}
