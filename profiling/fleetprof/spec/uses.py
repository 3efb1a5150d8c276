"""Which variables a template reads."""

import functools
from collections.abc import Iterator

from fleetprof.spec.templating import SYNTAX, is_literal

ANY = "*"  # it takes `vars` as a whole


@functools.lru_cache(1024)
def _parsed(template: str) -> tuple[frozenset[str], tuple[str | None, ...]]:
    import jinja2
    from jinja2 import meta, nodes

    def keys(tree: nodes.Node) -> Iterator[tuple[int, str]]:
        """Those taken from `vars`, each with the node that names `vars`."""
        steps: Iterator[nodes.Getattr | nodes.Getitem]
        steps = tree.find_all((nodes.Getattr, nodes.Getitem))
        for step in steps:
            if isinstance(step.node, nodes.Name) and step.node.name == "vars":
                key = step.attr if isinstance(step, nodes.Getattr) else vars(step.arg).get("value")
                if isinstance(key, str) and not hasattr(dict, key):
                    yield id(step.node), key

    try:
        tree = jinja2.Environment(**SYNTAX).parse(template)
        taken = dict(keys(tree))
        read = (one for one in tree.find_all(nodes.Name) if one.ctx == "load")
        names = {taken.get(id(one), ANY) if one.name == "vars" else one.name for one in read}
        return frozenset(names), tuple(meta.find_referenced_templates(tree))
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError):
        return frozenset([ANY]), ()  # rendering will name the mistake


def variables_in(template: str) -> frozenset[str]:
    return frozenset() if is_literal(template) else _parsed(template)[0]


def included_by(template: str) -> tuple[str | None, ...]:
    """The names of other templates; None for one that is worked out as it is rendered."""
    return () if is_literal(template) else _parsed(template)[1]
