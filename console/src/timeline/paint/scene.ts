import type { Tone } from "@/ui";
import type { Selection } from "@/workspace/selection";
import type { Band } from "../core/bands";
import type { Layout, Row, Track } from "../core/layout";
import type { Frame } from "../core/scale";
import type { PlacedTasks } from "../core/tasks";

export const GUTTER = 132;
export const AXIS = 24;
export const MARKER_LANE = 28;

/** A drift finding or an intervention. */
export interface Marker {
  id: string;
  time: number;
  title: string;
  tone: Tone;
  shape: "triangle" | "circle" | "diamond";
}

/** Something other than a span that can be pointed at. */
export interface Target extends Selection {
  title: string;
  box: [left: number, top: number, right: number, bottom: number];
}

/** All that one frame shows. Painting it adds to `targets`. */
export interface Scene {
  layout: Layout;
  frame: Frame;
  bands: Band[];
  tasks: PlacedTasks;
  markers: readonly Marker[];
  live: boolean;
  height: number;
  /** The height of what stays put above the lanes. */
  header: number;
  /** Add this to a band's coordinates to get the canvas's. */
  shift: number;
  selection: Selection | null;
  selected: number;
  hovered: number;
  /** If set, all but these spans are dimmed. */
  emphasis: Map<Row, Track> | null;
  targets: Target[];
}

export const isSelected = ({ selection }: Scene, kind: string, id: string): boolean =>
  selection?.kind === kind && selection.id === id;
