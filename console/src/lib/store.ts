import { useSyncExternalStore } from "react";

/** One value that lives outside React, for state that many distant components read. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private value: T) {}

  readonly get = (): T => this.value;

  set(value: T): void {
    if (Object.is(value, this.value)) return;
    this.value = value;
    for (const listener of this.listeners) listener();
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };
}

export function useStore<T>(store: Store<T>): T {
  return useSyncExternalStore(store.subscribe, store.get);
}

/** A setting that this browser remembers, and shares between its tabs. */
export function preference<T extends string>(name: string, initial: NoInfer<T>): Store<T> {
  const key = `pilothouse.${name}`;
  const read = () => (localStorage.getItem(key) as T | null) ?? initial;
  const store = new Store(read());
  store.subscribe(() => localStorage.setItem(key, store.get()));
  addEventListener("storage", () => store.set(read()));
  return store;
}
