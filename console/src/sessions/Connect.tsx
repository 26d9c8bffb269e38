import { Radar } from "lucide-react";
import { caller } from "@/api/caller";
import { Link } from "@/lib/router";
import { useStore } from "@/lib/store";
import { CodeBlock, Empty } from "@/ui";

/** The first thing that a new server shows: how to send it something. */
export function Connect() {
  const address = document.baseURI.replace(/\/$/, "");
  const shared = useStore(caller)?.accounts;
  const python = `import asyncio, pilothouse

async def agent(prompt: str) -> str:  # or your own
    return await pilothouse.ask_human("Which month?")

runner = pilothouse.wrap(agent)
runner = pilothouse.observe(runner, server_addr="${address}"${shared ? ', token="TOKEN"' : ""})
print(asyncio.run(runner.run("Plan a weekend in Lisbon")).output)`;
  const otlp = `export OTEL_EXPORTER_OTLP_ENDPOINT=${address}
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf${shared ? "\nexport OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20TOKEN" : ""}`;
  return (
    <div className="connect">
      <h1 className="unseen">Sessions</h1>
      <Empty icon={Radar} title="Nothing on the horizon yet">
        <p>Connect an agent, and its session appears here as it runs.</p>
        {shared && <Link to="/team">Add a token for it</Link>}
      </Empty>
      <section className="card stack">
        <h2>Watch and steer</h2>
        <p className="faint">
          Wrap a function, or an agent of ADK, LangGraph, Claude, OpenAI Agents or Pydantic AI.
        </p>
        <CodeBlock code={python} label="the Python lines" />
      </section>
      <section className="card stack">
        <h2>Only watch</h2>
        <p className="faint">
          Point anything that already speaks OpenTelemetry here, in any language.
        </p>
        <CodeBlock code={otlp} label="the shell lines" />
      </section>
      <p className="faint">
        No agent at hand? <code>pilothouse demo</code> runs a team that needs no API key.
      </p>
    </div>
  );
}
