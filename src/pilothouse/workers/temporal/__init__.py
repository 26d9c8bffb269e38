"""Plans on Temporal.

A run keeps its one owner, with the runtime's own scheduler, reducer and gate. That owner is the
launching process for as long as it lives, and then a worker. Temporal holds what must outlive it:

- the plan's workflow, with an activity for each task and one that stands by (`workflows`);
- the run's exact journal, which also decides who owns the run (`volumes`, `record`);
- the way from a task's gate calls to whoever that is (`switchboard`, `uplink`, `lines`).
"""
