import "./alerts.css";

import { Page } from "@/ui";
import { Destinations } from "./Destinations";
import { History } from "./History";
import { Rules } from "./Rules";

export default function AlertsPage() {
  return (
    <Page title="Alerts">
      <div className="alerts">
        <History />
        <div className="stack">
          <Rules />
          <Destinations />
        </div>
      </div>
    </Page>
  );
}
