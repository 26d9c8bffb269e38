# pilothouse run examples/plan.yaml
prompt: Write a short brief on Tides
retries: 1
budget:
  tool_calls: 20
tasks:
  - id: read
    title: Read https://example.com/tides
    priority: 5
  - id: people
    title: Find who leads Tides
  - id: brief
    title: Check both findings
    description: Say where they disagree.
    depends_on: [read, people]
    timeout: 120
