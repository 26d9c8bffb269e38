import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, useEffect, useState } from "react";
import { keyName, type Shortcut } from "@/lib/shortcuts";

interface ButtonProps extends ComponentProps<"button"> {
  variant?: "plain" | "primary" | "quiet" | "danger";
  icon?: LucideIcon;
  /** The tooltip, and the name of a button that has only an icon. */
  label?: string;
  /** Named in the tooltip. `useShortcut` binds it. */
  shortcut?: Shortcut;
  /** Why it can't be used now. Unlike `disabled`, it stays focusable and says so. */
  unavailable?: string | null;
}

export function Button(props: ButtonProps) {
  const { variant = "plain", icon: Icon, label, shortcut, unavailable, children, ...rest } = props;
  const hint = [label, shortcut && `(${keyName(shortcut)})`].filter(Boolean).join(" ");
  return (
    <button
      type="button"
      className="button"
      data-variant={variant}
      data-icon-only={children ? undefined : ""}
      aria-label={children ? undefined : label}
      aria-disabled={unavailable ? true : undefined}
      title={unavailable || hint || undefined}
      {...rest}
      onClick={unavailable ? (event) => event.preventDefault() : rest.onClick}
    >
      {Icon && <Icon aria-hidden />}
      {children}
    </button>
  );
}

interface CopyProps {
  /** A function, if the text is costly to make. */
  text: string | (() => string);
  label: string;
  icon?: LucideIcon;
}

export function CopyButton({ text, label, icon = Copy }: CopyProps) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    if (!copied) return;
    const timer = setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);
  return (
    <Button
      variant="quiet"
      icon={copied ? Check : icon}
      label={copied ? "Copied" : label}
      unavailable={isSecureContext ? null : "Browsers allow copying only over HTTPS"}
      onClick={() => {
        const value = typeof text === "string" ? text : text();
        void navigator.clipboard.writeText(value).then(() => setCopied(true));
      }}
    />
  );
}

interface SegmentedProps<T> {
  label: string;
  /** Each value with its name. */
  options: readonly (readonly [T, string])[];
  value: T;
  onChange: (value: T) => void;
}

/** One choice among a few. */
export function Segmented<T extends string>(props: SegmentedProps<T>) {
  return (
    <div className="segmented" role="group" aria-label={props.label}>
      {props.options.map(([value, name]) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === props.value}
          onClick={() => props.onChange(value)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}
