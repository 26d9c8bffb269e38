import "./plan.css";

import { Map as MapIcon } from "lucide-react";
import { useMemo } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { useKept } from "@/diagram/hooks";
import { setParams, useAddress } from "@/lib/router";
import { Empty, Failure, Loading, Segmented } from "@/ui";
import { useSession, useSessionQuery } from "@/workspace/context";
import { Actuals } from "./Actuals";
import { PlanGraph } from "./PlanGraph";
import { RevisionBar } from "./RevisionBar";
import { Rewind } from "./Rewind";

const MODES = [
  ["graph", "Tasks"],
  ["actual", "Planned and actual"],
] as const;

export default function PlanTab() {
  const { runs, run_count } = useSession();
  const wanted = useAddress().params.get("run");
  const planned = runs.filter(({ plan }) => plan && !plan.implicit);
  const run = planned.find(({ id }) => id === wanted) ?? planned.at(-1);
  if (run) return <RunPlan key={run.id} run={run} planned={planned} />;
  return (
    <Empty icon={MapIcon} title="No plan">
      <p>
        {run_count === 0
          ? "This session only sends telemetry, which holds no plan."
          : runs.at(-1)?.plan || runs.at(-1)?.ended_ms
            ? "This run works on its goal directly. Give it a planner to see tasks here."
            : "This run has not made a plan. If it does, it will show here."}
      </p>
    </Empty>
  );
}

function RunPlan({ run, planned }: { run: Schema["RunView"]; planned: Schema["RunView"][] }) {
  const { params } = useAddress();
  const mode = params.get("plan") === "actual" ? "actual" : "graph";
  const asked = Number.parseInt(params.get("revision") ?? "");
  const revision = asked >= 0 && asked < run.plan!.revision_index ? asked : undefined;
  const query = useSessionQuery(
    ["plan", run.id, revision],
    (session_id) =>
      unwrap(
        api.GET("/api/v1/sessions/{session_id}/runs/{run_id}/plan", {
          params: { path: { session_id, run_id: run.id }, query: { revision } },
        }),
      ),
    { follows: "events" },
  );
  const history = useKept(query.data);
  const tasks = useMemo(() => new Map(run.plan!.tasks.map((task) => [task.id, task])), [run.plan]);

  return (
    <>
      <div className="toolbar">
        <Segmented
          label="Show"
          options={MODES}
          value={mode}
          onChange={(plan) => setParams({ plan: plan === "graph" ? null : plan })}
        />
        {planned.length > 1 && (
          <select
            aria-label="Run"
            className="plan-run"
            value={run.id}
            onChange={({ target }) => setParams({ run: target.value, revision: null })}
          >
            {planned.map(({ id, input }) => (
              <option key={id} value={id}>
                {input.slice(0, 80) || id}
              </option>
            ))}
          </select>
        )}
        <span className="grow" />
        <Rewind run={run} tasks={tasks} />
      </div>
      {!history ? (
        query.error ? (
          <Failure error={query.error} retry={query.refetch} />
        ) : (
          <Loading what="the plan" />
        )
      ) : mode === "actual" ? (
        <Actuals run={run} records={history.records} tasks={tasks} />
      ) : (
        <>
          <RevisionBar history={history} />
          <PlanGraph planned={history.tasks} tasks={tasks} />
        </>
      )}
    </>
  );
}
