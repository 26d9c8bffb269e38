import { useMutation, useQuery } from "@tanstack/react-query";
import { api, refetch, unwrap } from "@/api/client";
import { preference } from "@/lib/store";

/** The id of the latest alert that was shown in this browser's history, or dismissed. */
export const seenAlert = preference<string>("seenAlert", "0");

export const fetchAlerts = (limit: number, cursor?: string) =>
  unwrap(api.GET("/api/v1/alerts", { params: { query: { limit, cursor } } }));

export const useDestinations = () =>
  useQuery({
    queryKey: ["alerts", "destinations"],
    queryFn: () => unwrap(api.GET("/api/v1/alerts/destinations")),
  });

/** The names of the busiest agents. */
export const useAgents = () =>
  useQuery({
    queryKey: ["insights", "agents"],
    queryFn: () => unwrap(api.GET("/api/v1/insights")),
    select: ({ groups }) => groups.map((group) => group.name),
  });

/** A change to rules or destinations, after which both are fetched again. */
export const useChange = <Input, Output>(change: (input: Input) => Promise<Output>) =>
  useMutation({ mutationFn: change, onSuccess: () => refetch(["alerts"]) });
