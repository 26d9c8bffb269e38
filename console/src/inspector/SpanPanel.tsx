export function SpanPanel({ id }: { id: string }) {
  return <p>{id}</p>;
}
