import type { Marker } from "./paint/scene";

const none: Marker[] = [];
export const useMarkers = (): Marker[] => none;
