import { Command, Search } from "lucide-react";
import { type ReactNode, useState } from "react";
import { navigate, sessionIdIn, sessionPath, setParams, useAddress } from "@/lib/router";
import { availableShortcuts, keyName, SHORTCUTS } from "@/lib/shortcuts";
import { PAGES } from "@/pages";
import { useSessions } from "@/sessions/query";
import { Ago, Dialog, StatusIcon } from "@/ui";
import { TABS } from "@/workspace/registry";

interface Choice {
  title: string;
  icon: ReactNode;
  hint: ReactNode;
  run: () => void;
}

/** Sessions by anything in them, and whatever can be done on this page. */
export function Palette({ onClose }: { onClose: () => void }) {
  const [text, setText] = useState("");
  const [cursor, setCursor] = useState(0);
  const { sessions, settled } = useSessions({ q: text, limit: 6 });
  const inSession = sessionIdIn(useAddress().path);

  const commands: Choice[] = [
    ...PAGES.map(({ title, icon: Icon, path }) => ({
      title,
      icon: <Icon aria-hidden />,
      hint: "Page",
      run: () => navigate(path),
    })),
    ...(inSession ? TABS : []).map(({ title, icon: Icon, id }) => ({
      title,
      icon: <Icon aria-hidden />,
      hint: "View",
      run: () => setParams({ view: id }),
    })),
    // A request is answered only with its card in sight.
    ...availableShortcuts()
      .filter(([name]) => name !== "palette" && SHORTCUTS[name].group !== "Requests")
      .map(([name, run]) => ({
        title: SHORTCUTS[name].label,
        icon: <Command aria-hidden />,
        hint: <kbd>{keyName(name)}</kbd>,
        run,
      })),
  ].filter(({ title }) => title.toLowerCase().includes(text.trim().toLowerCase()));
  const found: Choice[] = (settled ? sessions : []).map((session) => ({
    title: session.title,
    icon: <StatusIcon status={session.status} />,
    hint: <Ago time={session.started_ms} />,
    run: () => navigate(sessionPath(session.id)),
  }));
  // While typing, late search results must not move the command under the cursor.
  const choices = text ? [...commands, ...found] : [...found, ...commands];
  const at = Math.min(cursor, choices.length - 1);

  function choose(choice: Choice) {
    onClose();
    // After the dialog has handed the focus back, since a command may move it.
    setTimeout(choice.run);
  }

  return (
    <Dialog title="Go to" variant="bare" onClose={onClose}>
      <div className="palette-input row">
        <Search aria-hidden />
        <input
          className="grow"
          role="combobox"
          aria-label="Search sessions and commands"
          placeholder="Search sessions and commands"
          aria-expanded
          aria-controls="palette"
          aria-activedescendant={at < 0 ? undefined : `palette-${at}`}
          value={text}
          onChange={(event) => {
            setText(event.target.value);
            setCursor(0);
          }}
          onKeyDown={(event) => {
            const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
            if (step === undefined || at < 0 || event.nativeEvent.isComposing) return;
            event.preventDefault();
            if (step === 0) return choose(choices[at]);
            const next = (at + step + choices.length) % choices.length;
            setCursor(next);
            document.getElementById(`palette-${next}`)?.scrollIntoView({ block: "nearest" });
          }}
        />
      </div>
      <ul id="palette" className="palette" role="listbox" aria-label="Results">
        {choices.map((choice, index) => (
          <li
            key={index}
            id={`palette-${index}`}
            className="row"
            role="option"
            aria-selected={index === at}
            onPointerMove={() => setCursor(index)}
            onClick={() => choose(choice)}
          >
            {choice.icon}
            <span className="clip grow">{choice.title}</span>
            <span className="faint">{choice.hint}</span>
          </li>
        ))}
      </ul>
      {choices.length === 0 && (
        <p className="palette-none faint">{settled ? "Nothing matches." : "Searching…"}</p>
      )}
    </Dialog>
  );
}
