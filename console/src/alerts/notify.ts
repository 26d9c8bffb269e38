import type { Schema } from "@/api/client";
import { navigate, sessionPath } from "@/lib/router";

type Alert = Schema["Alert"];

export const pathOf = (alert: Alert): string =>
  alert.session_id ? sessionPath(alert.session_id) : "/alerts";

/** Where it happened, what happened, and what the rule did about it. */
export const wordsOf = (alert: Alert): string =>
  [alert.session_title, alert.detail, alert.outcome].filter(Boolean).join(" · ");

/**
 * One browser notification for each rule, of its latest alert. It takes the place of the rule's
 * last one, in every tab, and does so silently during the rule's quiet time.
 */
export function announce(newestFirst: Alert[]): void {
  if (!("Notification" in window) || Notification.permission !== "granted") return;
  for (const [rule, alerts] of Map.groupBy(newestFirst, (alert) => alert.rule_id)) {
    const [alert] = alerts;
    const renotify = alerts.some((each) => !each.grouped);
    const options = { body: wordsOf(alert), tag: `pilothouse.${rule}`, renotify };
    try {
      new Notification(`${alert.rule}: ${alert.title}`, options).onclick = () => {
        focus();
        navigate(pathOf(alert));
      };
    } catch {
      // Android leaves notifications to service workers. The banner still shows it.
    }
  }
}
