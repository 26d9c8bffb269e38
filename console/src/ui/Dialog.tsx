import { X } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef } from "react";
import { Button } from "./Button";

interface Props {
  title: string;
  onClose: () => void;
  /** "bare" has no heading or padding. */
  variant?: "narrow" | "wide" | "bare";
  children: ReactNode;
}

/** A modal, open while it is mounted. The child marked `data-autofocus` takes the focus. */
export function Dialog({ title, onClose, variant = "narrow", children }: Props) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = ref.current!;
    dialog.showModal();
    dialog.querySelector<HTMLElement>("[data-autofocus]")?.focus();
    // Closing, unlike removing, hands the focus back.
    return () => dialog.close();
  }, []);
  return (
    <dialog
      ref={ref}
      className="dialog"
      data-variant={variant}
      aria-label={title}
      onCancel={onClose}
      onMouseDown={(event) => event.target === ref.current && onClose()}
    >
      <div>
        {variant !== "bare" && (
          <div className="row">
            <h2 className="grow">{title}</h2>
            <Button variant="quiet" icon={X} label="Close" onClick={onClose} />
          </div>
        )}
        {children}
      </div>
    </dialog>
  );
}
