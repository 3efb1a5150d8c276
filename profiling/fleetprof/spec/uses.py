"""Which variables a template reads."""

import functools
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fleetprof.spec.templating import SYNTAX, is_literal

if TYPE_CHECKING:
    from jinja2.nodes import Node

ANY = "*"  # it takes `vars` as a whole
_UNDER_VARS = "vars."


class _Parsed(NamedTuple):
    names: frozenset[str]
    included: tuple[str | None, ...] = ()


def _read(node: "Node", bound: frozenset[str]) -> Iterator[str]:
    """A key of `vars` comes as "vars.x". `bound` are the variables of the loops around it."""
    from jinja2 import nodes

    match node:
        case (
            nodes.Getattr(node=nodes.Name(name="vars"), attr=key)
            | nodes.Getitem(node=nodes.Name(name="vars"), arg=nodes.Const(value=key))
        ) if not hasattr(dict, str(key)):
            yield f"{_UNDER_VARS}{key}"
        case nodes.Name(name=name, ctx="load") if name not in bound:
            yield ANY if name == "vars" else name
        case nodes.For(target=target):
            own = (one for one in (target, *target.find_all(nodes.Name)))
            inner = bound | {one.name for one in own if isinstance(one, nodes.Name)}
            for child in node.iter_child_nodes():
                yield from _read(child, bound if child is node.iter else inner)
        case _:
            for child in node.iter_child_nodes():
                yield from _read(child, bound)


@functools.lru_cache(1024)
def _parsed(template: str) -> _Parsed:
    if is_literal(template):
        return _Parsed(frozenset())
    import jinja2
    from jinja2 import meta

    try:
        tree = jinja2.Environment(**SYNTAX).parse(template)
        names = frozenset(_read(tree, frozenset()))
        return _Parsed(names, tuple(meta.find_referenced_templates(tree)))
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError):
        return _Parsed(frozenset([ANY]))  # rendering will name the mistake


def variables_in(template: str, shadowed: Collection[str] = ()) -> set[str]:
    """A `shadowed` name stands for something else there, so it counts only under `vars`."""
    names = _parsed(template).names
    return {name.removeprefix(_UNDER_VARS) for name in names if name not in shadowed}


def included_by(template: str) -> tuple[str | None, ...]:
    """The names of other templates; None for one that is worked out as it is rendered."""
    return _parsed(template).included
