/**
 * A trigger for `work`. It runs at once, never twice at a time, and then rests for `rest` ms.
 * Triggers that come meanwhile lead to one more run, so the last change is never missed.
 */
export function coalesce(work: () => unknown, rest: number): () => void {
  let busy = false;
  let wanted = false;
  const finish = () => {
    busy = false;
    if (wanted) trigger();
  };
  const trigger = () => {
    wanted = busy;
    if (busy) return;
    busy = true;
    void Promise.resolve(work()).finally(() => setTimeout(finish, rest));
  };
  return trigger;
}
