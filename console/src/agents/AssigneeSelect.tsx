import type { ComponentProps } from "react";
import { useAssignees } from "./queries";

interface Props extends Omit<ComponentProps<"select">, "onChange"> {
  value: string;
  onChange: (value: string) => void;
}

/** An agent or a group. One that has gone away stays on the list while it is chosen. */
export function AssigneeSelect({ value, onChange, ...rest }: Props) {
  const names = useAssignees();
  return (
    <select {...rest} value={value} onChange={(event) => onChange(event.target.value)}>
      {[...new Set([...names, value])].map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}
