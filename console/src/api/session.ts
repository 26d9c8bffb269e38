import { replaceEqualDeep } from "@tanstack/react-query";
import { coalesce } from "@/lib/coalesce";
import { Store } from "@/lib/store";
import { Layout } from "@/timeline/core/layout";
import { SpanTable } from "@/timeline/core/table";
import type { Schema } from "./client";

/** Everything that is known of one session, kept current by the live socket. */
export class LiveSession {
  /** Undefined until the server has answered; null if it has no such session. */
  readonly detail = new Store<Schema["SessionDetail"] | null | undefined>(undefined);
  /** Oldest first. */
  readonly controls = new Store<Schema["ControlView"][]>([]);
  /** Grows whenever a span changes. */
  readonly spanVersion = new Store(0);
  private current = new Layout(new SpanTable());

  private latestDetail?: Schema["SessionDetail"] | null;
  /** Its totals change with every span, and the whole workspace renders when it does. */
  private readonly publishDetail = coalesce(
    () => this.detail.set(replaceEqualDeep(this.detail.get(), this.latestDetail)),
    120,
  );

  constructor(readonly id: string) {}

  /** The spans, placed in lanes and rows. Placing waits until somebody looks. */
  get layout(): Layout {
    return this.current.update();
  }

  apply({ detail, timeline, controls }: Schema["SessionUpdate"]): void {
    if (timeline?.complete) this.current = new Layout(new SpanTable());
    if (timeline) {
      this.current.spans.upsert(timeline);
      this.spanVersion.set(this.spanVersion.get() + 1);
    }
    for (const control of controls) this.record(control);
    for (const run of detail?.runs ?? []) this.completePlan(run);
    this.latestDetail = detail;
    this.publishDetail();
  }

  /** After its first message, the socket may send only the tasks that have changed. */
  private completePlan({ id, plan }: Schema["RunView"]): void {
    if (!plan || plan.complete) return;
    const known = this.latestDetail?.runs.find((run) => run.id === id)?.plan?.tasks ?? [];
    const changed = new Map(plan.tasks.map((task) => [task.id, task]));
    plan.tasks = changed.size ? known.map((task) => changed.get(task.id) ?? task) : known;
    plan.complete = true;
  }

  /** A control's own reply can arrive after the socket has told of its receipt. */
  record(control: Schema["ControlView"]): void {
    const known = this.controls.get();
    const index = known.findIndex(({ id }) => id === control.id);
    if (index < 0) this.controls.set([...known, control]);
    else if (known[index].updated_ms <= control.updated_ms) {
      this.controls.set(known.with(index, control));
    }
  }
}
