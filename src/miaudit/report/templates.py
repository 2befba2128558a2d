"""The Jinja environment of the HTML pages. It escapes every value."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from miaudit.attacks.registry import attack_class
from miaudit.evaluation.subgroups import SMALLEST_GROUP
from miaudit.evaluation.verdict import LEAK_LEVEL, MOST_LOW_TPR, MOST_MODERATE_TPR
from miaudit.report import formatting, verdict_text

_ENVIRONMENT = Environment(
    loader=PackageLoader("miaudit.report", "assets"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals.update(
    formatting=formatting,
    verdict_text=verdict_text,
    attack_class=attack_class,
    SMALLEST_GROUP=SMALLEST_GROUP,
    LEAK_LEVEL=LEAK_LEVEL,
    MOST_LOW_TPR=MOST_LOW_TPR,
    MOST_MODERATE_TPR=MOST_MODERATE_TPR,
)
_ENVIRONMENT.filters.update(percent=formatting.percent, exact_percent=formatting.exact_percent)


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
