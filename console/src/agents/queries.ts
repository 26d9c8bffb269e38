import { useQuery } from "@tanstack/react-query";
import { api, unwrap } from "@/api/client";

const LIVE = { refetchInterval: 1000 };

const AGENTS = { queryKey: ["agents"], queryFn: () => unwrap(api.GET("/api/v1/agents")) };

export const useAgents = () => useQuery({ ...AGENTS, ...LIVE });

export const useQueue = () =>
  useQuery({ queryKey: ["queue"], queryFn: () => unwrap(api.GET("/api/v1/queue")), ...LIVE });

/** The agents that are on call, then their groups, as `useAgents` last saw them. */
export function useAssignees(): string[] {
  const workers =
    useQuery({ ...AGENTS, enabled: false }).data?.items.filter(
      (a) => a.kind !== "observed" && !a.lost_ms,
    ) ?? [];
  return [...new Set([...workers.map((a) => a.name), ...workers.flatMap((a) => a.groups)])];
}
