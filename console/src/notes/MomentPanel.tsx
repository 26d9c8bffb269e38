import { Clock } from "lucide-react";
import { PanelHeader } from "@/inspector/PanelHeader";
import { SpanList } from "@/inspector/SpanList";
import { dateTime, offset } from "@/lib/format";
import { useSession } from "@/workspace/context";

export default function MomentPanel({ id }: { id: string }) {
  const time = Number(id);
  const since = time - useSession().started_ms;
  const valid = !Number.isNaN(new Date(time).getTime());
  const title = valid ? `${offset(since, 100)} into the session` : "Not a time";
  return (
    <>
      <PanelHeader icon={<Clock aria-hidden />} kind="Moment" title={title} />
      {valid && <p className="faint">{dateTime(time)}</p>}
      <SpanList
        title="Under way then"
        where={({ start, end }, span) => start[span] <= time && time <= end[span]}
      />
    </>
  );
}
