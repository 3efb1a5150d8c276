"""The cluster file as a JSON Schema, for editors. The loader checks more than a schema can."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from fleetprof.spec.fields import SCALAR
from fleetprof.spec.layout import ClusterFile, HostEntry, with_sections
from fleetprof.spec.metrics import PRESETS, MetricRule
from fleetprof.spec.model import CollectorOptions
from fleetprof.spec.section import Section
from fleetprof.transports import registry


class _AsWritten(GenerateJsonSchema):
    """An editor's YAML parser gives types to what the loader reads as text."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return dict(SCALAR)

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"enum": [True, False, "yes", "no", "on", "off"]}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        if described.get("default") in (None, [], {}):
            described.pop("default", None)
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, section = super().model_schema(schema), schema["cls"]
        described.pop("description", None)  # a docstring, which is for programmers
        if issubclass(section, Section):
            described["type"] = ["object", "null", *(["string"] if section.short_for else [])]
            if section.one_of:
                described["if"] = {"type": "object"}
                described["then"] = {"oneOf": [{"required": [key]} for key in section.one_of]}
        return described


def cluster_schema(collectors: Mapping[str, type[CollectorOptions]]) -> dict[str, Any]:
    file, entry = with_sections(ClusterFile), with_sections(HostEntry)
    models: list[type[Section]] = [file, entry, MetricRule, CollectorOptions, *collectors.values()]
    references, whole = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_AsWritten
    )

    def of(model: type[Section]) -> JsonSchemaValue:
        return references[model, "validation"]

    def collect(scope: str) -> JsonSchemaValue:
        fitting = {n: of(m) for n, m in sorted(collectors.items()) if m.scope in (scope, "either")}
        # Any other name may be one of the file's own collectors.
        with_options = {"properties": fitting, "additionalProperties": of(CollectorOptions)}
        name = {"type": "string", "examples": [*fitting, "none"]}
        return _one_or_more(name, {"type": "object", **with_options})

    definitions = whole["$defs"]
    top = definitions.pop("ClusterFile")
    keys = top["properties"]
    keys["hosts"] = _one_or_more(SCALAR, of(entry))
    for place in (keys, definitions["HostEntry"]["properties"]):
        place["transport"] |= {"enum": sorted(t.name for t in registry.every()), "type": "string"}
    keys["groups"] = {"type": "object", "additionalProperties": _one_or_more(SCALAR)}
    keys["sinks"] = _one_or_more(keys["sinks"]["items"])
    keys["collect"] = collect("host")
    definitions["App"]["properties"]["collect"] = collect("app")
    by_name = {"type": "object", "additionalProperties": of(MetricRule)}
    definitions["App"]["properties"]["metrics"] = _one_or_more({"enum": [*PRESETS]}, by_name)
    return {
        "$schema": _AsWritten.schema_dialect,
        **top,
        "title": "A fleetprof cluster file",
        "patternProperties": {"^x-": {}},
        "$defs": definitions,
    }


def _one_or_more(*kinds: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [*kinds, {"type": "array", "items": {"anyOf": list(kinds)}}]}
