interface Linked {
  id: string;
  depends_on: string[];
}

/** A plan of up to `most` tasks whole; of a larger one, those nearest to the task at `centre`. */
export function nearby<T extends Linked>(tasks: T[], centre: number, most: number): T[] {
  if (tasks.length <= most) return tasks;
  const links = new Map(tasks.map((task) => [task.id, [...task.depends_on]]));
  for (const task of tasks) for (const id of task.depends_on) links.get(id)?.push(task.id);
  const place = new Map(tasks.map((task, at) => [task.id, at]));
  const distance = (id: string) => Math.abs(place.get(id)! - centre);

  const kept = new Set([tasks[centre].id]);
  for (const id of kept) {
    if (kept.size >= most) break;
    const next = links.get(id)!.sort((a, b) => distance(a) - distance(b));
    // No one task's neighbours may take all the room.
    for (const other of next.slice(0, most / 8)) if (kept.size < most) kept.add(other);
  }
  for (let away = 1; kept.size < most; away++) {
    for (const task of [tasks[centre + away], tasks[centre - away]]) {
      if (task && kept.size < most) kept.add(task.id);
    }
  }
  return tasks.filter((task) => kept.has(task.id));
}
