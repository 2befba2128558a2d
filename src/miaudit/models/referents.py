"""What a user's function refers to, and so where its model may be."""

import dis
import re
from collections.abc import Iterator
from functools import partial
from inspect import getattr_static
from types import CodeType, FunctionType
from typing import Any

# A function that uses only these modules computes with what it refers to, unless it loads more.
ARITHMETIC = {
    *("numpy", "scipy", "pandas", "sklearn", "torch", "xgboost", "lightgbm", "statsmodels"),
    *("math", "re", "string", "functools", "itertools", "operator", "logging", "warnings"),
}
LOADS = re.compile(r"open|loads?(txt)?|load_\w+|read_\w+|from_?(file|pretrained)|memmap")
PREDICTING = ("predict", "predict_proba", "decision_function", "__call__")


def is_arithmetic(module: str | None) -> bool:
    return str(module).partition(".")[0] in ARITHMETIC


def referents(function: Any, is_attribute: bool) -> Iterator[Any]:
    """Its closure, defaults and globals. Raises at the end if it also gets something elsewhere.

    A function that an object holds is pickled by its name alone, if it has one.
    """
    if isinstance(function, partial):
        yield from (function.func, *function.args, *function.keywords.values())
        return
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    if is_arithmetic(function.__module__) or (is_attribute and "<" not in function.__qualname__):
        return
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    codes, loads = [function.__code__], False
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        loads |= any(map(LOADS.fullmatch, code.co_names))
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                yield function.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                loads |= not is_arithmetic(step.argval)
    if loads and not is_attribute:
        raise TypeError("The function loads something.")


def predicting_methods(kind: type) -> Iterator[FunctionType]:
    """The user's own methods that a prediction may run."""
    names = list(PREDICTING)
    for name in names:
        method = getattr_static(kind, name, None)
        if isinstance(method, FunctionType) and not is_arithmetic(method.__module__):
            names += [each for each in method.__code__.co_names if each not in names]
            yield method
