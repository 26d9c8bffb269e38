import { useQuery } from "@tanstack/react-query";
import { BellRing } from "lucide-react";
import { useEffect, useRef } from "react";
import type { Schema } from "@/api/client";
import { latestAlert } from "@/api/live";
import { navigate, sessionPath } from "@/lib/router";
import { useStore } from "@/lib/store";
import { fetchAlerts, seenAlert } from "./data";

const MOST = 20;

const pathOf = (alert: Schema["Alert"]) =>
  alert.session_id ? sessionPath(alert.session_id) : "/alerts";

function notify(alert: Schema["Alert"]): void {
  if (!("Notification" in window) || Notification.permission !== "granted") return;
  // With a tag, several tabs show one notification between them.
  const options = { body: alert.detail, tag: `pilothouse.${alert.id}` };
  new Notification(`${alert.rule}: ${alert.title}`, options).onclick = () => {
    focus();
    navigate(pathOf(alert));
  };
}

/** Shows, on every page, the latest alert that this browser has not seen. */
export function AlertBanner() {
  const [latest, seen] = [useStore(latestAlert), Number(useStore(seenAlert))];
  const { data } = useQuery({
    queryKey: ["alerts", "latest", latest],
    queryFn: () => fetchAlerts(MOST),
    enabled: !!latest,
  });
  const announced = useRef<number>(undefined);
  useEffect(() => {
    if (latest === undefined) return;
    // A lower id than the one seen means that the server has another database now.
    if (latest < Number(seenAlert.get()) && announced.current === undefined) seenAlert.set("0");
    const before = (announced.current ??= latest);
    const news = data?.items.filter((alert) => alert.id > before) ?? [];
    news
      .filter((alert) => !alert.grouped)
      .slice(0, 3)
      .forEach(notify);
    announced.current = news.at(0)?.id ?? before;
  }, [latest, data]);

  const [alert, ...others] = data?.items.filter((each) => each.id > seen) ?? [];
  if (!alert) return null;
  const dismiss = () => seenAlert.set(String(alert.id));
  return (
    <p className="banner" data-tone="warn" role="status" aria-label="Alert">
      <BellRing aria-hidden />
      <span className="grow clip">
        <strong>
          {alert.rule}: {alert.title}.
        </strong>{" "}
        {alert.detail}
      </span>
      {others.length > 0 && (
        <button type="button" onClick={() => navigate("/alerts")}>
          {others.length}
          {others.length === MOST - 1 && "+"} more
        </button>
      )}
      <button type="button" onClick={() => (dismiss(), navigate(pathOf(alert)))}>
        Open
      </button>
      <button type="button" onClick={dismiss}>
        Dismiss
      </button>
    </p>
  );
}
