import { type LucideIcon, TriangleAlert } from "lucide-react";
import { Component, type ReactNode, Suspense } from "react";
import { Button } from "./Button";

export function Empty(props: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <span className="empty-icon">
        <props.icon aria-hidden />
      </span>
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

/** Fades in after a moment, so that a fast answer shows no flicker. */
export function Loading({ what }: { what: string }) {
  return (
    <div className="loading" role="status" aria-label={`Loading ${what}`}>
      <i />
      <i />
      <i />
      <i />
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry: () => unknown }) {
  return (
    <Empty icon={TriangleAlert} title="This could not be shown">
      <p role="alert">{error.message}</p>
      <Button onClick={retry}>Try again</Button>
    </Empty>
  );
}

/** The failure of an action, beside the control that started it. */
export function ErrorText({ error }: { error: Error | null }) {
  return (
    error && (
      <p role="alert" className="toned prose" data-tone="bad">
        {error.message}
      </p>
    )
  );
}

/** Waits for a lazy part, and keeps its crash from taking the controls down with it. */
export class Boundary extends Component<{ children: ReactNode }, { error: Error | null }> {
  override state = { error: null as Error | null };

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  override render() {
    const { error } = this.state;
    if (error) return <Failure error={error} retry={() => location.reload()} />;
    return <Suspense fallback={<Loading what="the view" />}>{this.props.children}</Suspense>;
  }
}
