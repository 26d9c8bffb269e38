import { Brain, CornerDownRight, ImageOff, Wrench } from "lucide-react";
import { useState } from "react";
import type { Schema } from "@/api/client";
import { label, plural } from "@/lib/format";
import { JsonTree, Text } from "@/ui";

type Message = Schema["Message"];

/** Of a long history, only the last few turns are new to this call. */
const RECENT = 3;

export function Conversation({ messages }: { messages: Message[] }) {
  const [shown, setShown] = useState(RECENT + Number(messages.length === RECENT + 1));
  const first = Math.max(0, messages.length - shown);
  return (
    <div className="stack">
      {first > 0 && (
        <button type="button" className="link" onClick={() => setShown(shown + 50)}>
          Show earlier ({plural(first, "message")})
        </button>
      )}
      {messages.slice(first).map(({ role, parts }, at) => (
        <div key={first + at} className="message" data-role={role}>
          <h3>{label(role)}</h3>
          {parts.map((part, index) => (
            <Part key={index} part={part} brief={role === "system"} />
          ))}
        </div>
      ))}
    </div>
  );
}

function Part({ part, brief }: { part: Message["parts"][number]; brief: boolean }) {
  switch (part.type) {
    case "text":
      return <Text limit={brief ? 240 : 1200}>{part.text}</Text>;
    case "reasoning":
      return (
        <details className="reasoning" open>
          <summary className="row">
            <Brain aria-hidden /> Reasoning
          </summary>
          <Text limit={600}>{part.text}</Text>
        </details>
      );
    case "tool_call":
      return (
        <>
          <p className="tool-line row">
            <Wrench aria-hidden /> Calls <code className="clip">{part.name}</code>
          </p>
          <JsonTree value={part.arguments} />
        </>
      );
    case "tool_result":
      return (
        <>
          <p className="tool-line row">
            <CornerDownRight aria-hidden /> Result{" "}
            {part.name && <code className="clip">{part.name}</code>}
          </p>
          <JsonTree value={part.result} />
        </>
      );
    case "image":
      return <Picture url={part.url} />;
    case "data":
      return <JsonTree value={part.value} />;
  }
}

/** Fetching an address that a model chose would hand whatever it put there to that host. */
function Picture({ url }: { url: string }) {
  const [broken, setBroken] = useState(false);
  const inline = /^data:image\//i.test(url);
  if (inline && !broken)
    return <img src={url} alt="An image in the message" onError={() => setBroken(true)} />;
  return (
    <div className="unshown-image faint">
      <ImageOff aria-hidden />
      <p>
        {inline ? (
          "This image is not whole."
        ) : (
          <>
            Image not fetched:{" "}
            <code>
              <Text limit={200}>{url}</Text>
            </code>
          </>
        )}
      </p>
    </div>
  );
}
