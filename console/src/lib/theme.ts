import { preference, Store } from "./store";

export type Theme = "system" | "light" | "dark";

export const theme = preference<Theme>("theme", "system");
/** The theme in effect. Whatever paints without CSS follows this. */
export const scheme = new Store<"light" | "dark">("light");

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function apply(): void {
  const chosen = theme.get();
  document.documentElement.dataset.theme = chosen;
  scheme.set(chosen === "system" ? (systemDark.matches ? "dark" : "light") : chosen);
}

theme.subscribe(apply);
systemDark.addEventListener("change", apply);
apply();

/** A colour token of tokens.css, such as "ink", as `rgb(...)` in the current theme. */
export function tokenColor(token: string): string {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${token})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}
