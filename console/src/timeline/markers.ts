import { useMemo } from "react";
import { interventionTone, useInterventions } from "@/trajectory/interventions";
import type { Marker } from "./paint/scene";

const SHAPES = { drift: "triangle", user: "circle", rule: "diamond" } as const;

export function useMarkers(): Marker[] {
  const interventions = useInterventions();
  return useMemo(
    () =>
      interventions.map((item) => ({
        id: item.id,
        time: item.time_ms,
        title: item.title,
        tone: interventionTone(item),
        shape: SHAPES[item.source],
      })),
    [interventions],
  );
}
