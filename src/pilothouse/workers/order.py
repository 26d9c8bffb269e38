"""What a launch asks for. The API takes it as JSON, and `pilothouse run` as a YAML file."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pilothouse.model.errors import InvalidPlan
from pilothouse.model.plan import Plan, Task, TaskEdge
from pilothouse.model.text import clean, shorten, suggestion
from pilothouse.otlp.values import label

MAX_TASKS = 10_000

Name = Annotated[str, Field(max_length=200)]
#: As the store will know it.
SessionId = Annotated[Name, AfterValidator(lambda given: label(given, 200))]
Words = Annotated[str, Field(max_length=1_000_000)]
Priority = Annotated[int, Field(ge=-(10**6), le=10**6)]
Retries = Annotated[int, Field(ge=0, le=100)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]
Count = Annotated[int, Field(ge=0, le=2**53)]


def _listed(value: object) -> object:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


class Fields(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        """A field with no value counts as left out."""
        if isinstance(given, cls | bytes):
            return given
        if not isinstance(given, dict):
            known = ", ".join(cls.model_fields)
            raise ValueError(f"{shorten(repr(given), 50)} must be fields with values: {known}")
        for name in given:
            if name not in cls.model_fields:
                hint = suggestion(str(name).lower(), cls.model_fields)
                known = f" There are: {', '.join(cls.model_fields)}."
                raise ValueError(f"There is no field {shorten(str(name), 50)!r}.{hint or known}")
        return {name: value for name, value in given.items() if value is not None}


class TaskOrder(Fields):
    """What it leaves out is taken from its launch."""

    id: Annotated[Name, Field(min_length=1)]
    title: Annotated[str, Field(max_length=1000)] = ""
    description: Words = ""
    #: An agent or a group.
    assignee: Name = ""
    priority: Priority | None = None
    depends_on: Annotated[list[Name], BeforeValidator(_listed), Field(max_length=MAX_TASKS)] = []
    retries: Retries | None = None
    timeout: Seconds | None = None
    approval: bool = False


class Limits(Fields):
    tokens: Count | None = None
    cost_usd: Annotated[float, Field(ge=0)] | None = None
    model_calls: Count | None = None
    tool_calls: Count | None = None
    seconds: Seconds | None = None


class Order(Fields):
    """A prompt alone is one task. With `tasks`, it says what they are for."""

    prompt: Words = ""
    tasks: list[TaskOrder] = Field(default=[], max_length=MAX_TASKS)
    #: An agent or a group. By default, the server's first `--agent`, or its only worker.
    assignee: Name = ""
    #: The highest goes first, among all that wait on this server.
    priority: Priority = 0
    #: Further attempts at a task that fails or whose worker is lost.
    retries: Retries = 0
    timeout: Seconds | None = None
    budget: Limits = Limits()
    labels: dict[Name, Name] = Field(default={}, max_length=100)
    #: Continues that session's conversation.
    session_id: SessionId = ""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.prompt or self.tasks):
            raise ValueError("There is nothing to do. Give a prompt, or tasks.")
        return self

    @property
    def request(self) -> str:
        titles = (task.title or task.id for task in self.tasks[:50])
        return clean(self.prompt or shorten("; ".join(titles), 500))

    @property
    def needs_assignee(self) -> bool:
        return not (self.assignee or (self.tasks and all(task.assignee for task in self.tasks)))

    def plan(self, assignee: str) -> Plan:
        """Raises `InvalidPlan`, naming the task."""
        whole = TaskOrder(id="t1", title=shorten(self.prompt, 200), description=self.prompt)
        tasks = [
            Task(
                task.id,
                task.title or task.id,
                task.description,
                task.assignee or self.assignee or assignee,
                priority=self.priority if task.priority is None else task.priority,
                timeout=task.timeout or self.timeout,
                retries=self.retries if task.retries is None else task.retries,
                approval=task.approval,
            )
            for task in self.tasks or [whole]
        ]
        if sum(len(task.depends_on) for task in self.tasks) > 10 * MAX_TASKS:
            raise InvalidPlan(f"A plan may have at most {10 * MAX_TASKS:,} dependencies.")
        edges = [TaskEdge(before, task.id) for task in self.tasks for before in task.depends_on]
        plan = Plan(tasks=tasks, edges=edges, goal_ids=["g1"], implicit=not self.tasks)
        plan.validate()
        return plan
