"""`pilothouse relay`."""

import os

from pilothouse.cli.serve import Allow, Mask, NoContent, Port, TopologyName
lazy from pilothouse.relay.topology import chosen
lazy from pilothouse.server.relay.alone import serve_relay


def relay(
    port: Port = 7532,
    topology: TopologyName = None,
    allow: Allow = None,
    mask: Mask = None,
    no_content: NoContent = False,
) -> None:
    """Run the A2A relay alone. It exports spans to OTEL_EXPORTER_OTLP_ENDPOINT."""

    def announce(url: str, exporting: bool) -> None:
        hint = "" if exporting else "\nIt keeps no spans: set OTEL_EXPORTER_OTLP_ENDPOINT for that."
        print(f"The relay is at {url}{hint}", flush=True)

    serve_relay(
        port,
        chosen(topology, allow or ()),
        admin_token=os.environ.get("PILOTHOUSE_ADMIN_TOKEN", "").strip(),
        mask_patterns=mask or (),
        capture_content=not no_content,
        on_ready=announce,
    )
