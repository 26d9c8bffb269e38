import "./settings.css";

import { keyName, type Shortcut, SHORTCUTS } from "@/lib/shortcuts";
import { Section } from "@/ui";

const GROUPS = Object.entries(
  Object.groupBy(Object.keys(SHORTCUTS) as Shortcut[], (name) => SHORTCUTS[name].group),
);

export function KeyList() {
  return (
    <div className="key-list">
      {GROUPS.map(([group, names]) => (
        <Section key={group} title={group}>
          <dl>
            {names?.map((name) => (
              <div key={name} className="row">
                <dt className="grow">{SHORTCUTS[name].label}</dt>
                <dd>
                  <kbd>{keyName(name)}</kbd>
                </dd>
              </div>
            ))}
          </dl>
        </Section>
      ))}
    </div>
  );
}
