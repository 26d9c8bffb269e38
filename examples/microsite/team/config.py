"""Reads spec.yaml and script.yaml, and says what is wrong before any process starts."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from team import FIXTURES, Problem

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=60)]
Text = Annotated[str, Field(min_length=1)]
#: From a file of the site to one in fixtures/.
Fixtures = dict[Annotated[str, Field(pattern=r"^[\w-]+\.(html|css)$")], str]

STAFF = ("orchestrator", "planner", "validator", "deployer")
_NEEDS = {
    "submit-pass": ["fixtures"],
    "submit-needs-followup": ["fixtures", "reason"],
    "submit-fail-then-pass": ["fixtures", "fixtures_retry"],
    "crash-on-receive": ["reason"],
    "route-bypass-attempt": ["bypass_target"],
    "deploy": [],
}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Project(Strict):
    name: Text
    tagline: Text


class Page(Strict):
    id: Name
    title: Text
    nav_label: Text
    min_words: NonNegativeInt = 0
    images_min: NonNegativeInt = 0


class Spec(Strict):
    project: Project
    design_tokens: dict[Name, Annotated[Text, Field(pattern=r"^[^;{}]*$")]]
    pages: list[Page] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once("page", (page.id for page in self.pages))
        return self


class Step(Strict):
    actor: Name
    specialization: str = Field("", max_length=100)
    task_id: Name
    title: Text
    needs: list[Name] = []
    takes_over: Name | None = None
    behavior: Literal[*_NEEDS]
    reason: str = ""
    retry_max: NonNegativeInt = 0
    bypass_target: Name | None = None
    fixtures: Fixtures = {}
    fixtures_retry: Fixtures = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field in _NEEDS[self.behavior]:
            if not getattr(self, field):
                raise ValueError(f"{self.behavior} needs `{field}`")
        if self.actor != "deployer" if self.behavior == "deploy" else self.actor in STAFF:
            raise ValueError(f"{self.actor} can't take a step of kind {self.behavior}")
        for name in (*self.fixtures.values(), *self.fixtures_retry.values()):
            if not (FIXTURES / name).is_file():
                raise ValueError(f"fixtures/ has no file {name!r}")
        return self


class Script(Strict):
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once("task", (step.task_id for step in self.steps))
        _once("takes_over", (step.takes_over for step in self.steps if step.takes_over))
        earlier: dict[str, Step] = {}
        for step in self.steps:
            for name in filter(None, (*step.needs, step.takes_over)):
                if name not in earlier:
                    raise ValueError(f"{step.task_id} names {name!r}, which is no earlier task")
                if name in step.needs and (first := earlier[name].takes_over):
                    raise ValueError(f"{name} may never run: {step.task_id} should need {first}")
            earlier[step.task_id] = step
        if [step for step in self.steps if step.behavior == "deploy"] != self.steps[-1:]:
            raise ValueError("the last step, and no other, must be `deploy`")
        return self


def _once(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{what} {name!r} is given twice")


class _Words(yaml.BaseLoader):
    """Every value stays text until its field reads it, so a page may be called `no` or `404`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        _once(f"from line {node.start_mark.line + 1}, key", (key.value for key, _ in node.value))
        return mapping


def read[Model: Strict](model: type[Model], path: Path) -> Model:
    try:
        with path.open("rb") as file:
            return model.model_validate(yaml.load(file, _Words) or {})
    except ValidationError as error:
        raise Problem("\n".join(_explain(path, each) for each in error.errors())) from None
    except yaml.MarkedYAMLError as error:
        raise Problem(f"{path}, line {error.problem_mark.line + 1}: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise Problem(f"{path} is not UTF-8 text ({error.reason}). Save it as that.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Problem(f"{path}: {error}") from None


def _explain(path: Path, error: Any) -> str:
    place = [f"#{part + 1}" if isinstance(part, int) else part for part in error["loc"]]
    return ": ".join([str(path), *place, error["msg"].removeprefix("Value error, ")])
