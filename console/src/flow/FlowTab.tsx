import { useStepping } from "@/diagram/hooks";
import { Failure, Loading } from "@/ui";
import { useSessionQuery } from "@/workspace/context";
import { select, useSelected } from "@/workspace/selection";
import { fetchFlow, FlowView } from "./FlowView";

export default function FlowTab() {
  const { data, error, refetch } = useSessionQuery(["flow"], fetchFlow, { costly: true });
  const selected = useSelected("span");
  const pick = (id: string) => select("span", id);
  const spans = data?.states.map(({ span_id }) => span_id).filter(Boolean) ?? [];
  useStepping(spans, spans.indexOf(selected ?? ""), pick);
  if (data) return <FlowView flow={data} selected={selected} onPick={pick} />;
  return error ? <Failure error={error} retry={refetch} /> : <Loading what="the flow" />;
}
