import { useQuery } from "@tanstack/react-query";
import { api, unwrap } from "./client";

export const useServerInfo = () =>
  useQuery({ queryKey: ["server"], queryFn: () => unwrap(api.GET("/api/v1/server")) });
