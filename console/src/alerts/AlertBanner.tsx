import { useQuery } from "@tanstack/react-query";
import { BellRing } from "lucide-react";
import { useEffect, useRef } from "react";
import { latestAlert } from "@/api/live";
import { navigate } from "@/lib/router";
import { useStore } from "@/lib/store";
import { fetchAlerts, seenAlert } from "./data";
import { announce, pathOf, wordsOf } from "./notify";

const MOST = 20;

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
    announce(news);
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
        {wordsOf(alert)}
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
