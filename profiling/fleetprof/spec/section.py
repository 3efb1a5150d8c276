"""The base of every mapping in a cluster file."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from fleetprof.spec import fields, rules
from fleetprof.spec.document import is_null
from fleetprof.spec.fields import Command as Command
from fleetprof.spec.problems import Problem, explain, refusal


class Section(BaseModel):
    """Keys and values. Read from a file, it reports all that is wrong with them at once."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    one_of: ClassVar[tuple[str, ...]] = ()  # keys of which a file must give exactly one
    short_for: ClassVar[str | None] = None  # the key that a bare string stands for

    @staticmethod
    def conflicts(keys: Mapping[str, Any]) -> Iterator[Problem]:
        """What is wrong between keys, judged on the values as written."""
        return iter(())

    @model_validator(mode="wrap")
    @classmethod
    def _from_file(cls, data: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        if not isinstance(info.context, fields.Surroundings):
            return validate(data)
        if is_null(data):
            data = {}
        problems: list[Problem] = []
        if cls.short_for and isinstance(data, str):
            if data.startswith(f"{cls.short_for}:"):
                problems.append(Problem((cls.short_for,), rules.NEEDS_SPACE))
            data = {cls.short_for: data}
        if isinstance(data, dict):
            keys = [about.alias or name for name, about in cls.model_fields.items()]
            problems += rules.unknown_keys(data, keys)
            problems += rules.exactly_one(data, cls.one_of, keys)
            data = rules.given(data, keys)
            problems += cls.conflicts(data)
        try:
            section = validate(data)
        except ValidationError as error:
            raise refusal(problems + rules.fresh(explain(error, data), problems)) from None
        if problems:
            raise refusal(problems)
        return section
