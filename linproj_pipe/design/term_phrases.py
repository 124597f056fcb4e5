"""Formula terms in words, for the methods text."""

import ast
from collections.abc import Mapping

from linproj_pipe.design.terms import FormulaTerm

_FUNCTION_PHRASES = {
    **dict.fromkeys(("C", "I", "center"), "{}"),
    "scale": "standardised {}",
    "log": "the natural logarithm of {}",
    "log2": "the base-2 logarithm of {}",
    "log10": "the base-10 logarithm of {}",
    "exp": "the exponential of {}",
    "sqrt": "the square root of {}",
    "abs": "the absolute value of {}",
    "within": "{} within subjects",
    "between": "{} between subjects",
}
_DEGREE_NAMES = {1: "linear", 2: "quadratic", 3: "cubic"}
_POWER_NAMES = {2: "squared", 3: "cubed"}


def describe_term(term: FormulaTerm) -> str:
    """Put `term` into words, as in "a cubic spline of age (4 df)" for bs(age, df=4)."""
    return _describe_node(term.syntax_tree, term.columns) if term.formula else term.text


def _describe_node(node: ast.expr, columns: Mapping[str, str], is_arithmetic: bool = False) -> str:
    """The operators are those of a formula, unless `is_arithmetic`, as within a function."""
    match node:
        case ast.Name(alias):
            return columns.get(alias, alias)
        case ast.BinOp(ast.Name(alias), ast.Pow(), ast.Constant(int(power))) if (
            power in _POWER_NAMES
        ):
            return f"{columns[alias]} {_POWER_NAMES[power]}"
        case ast.BinOp(left, operator, right) if not is_arithmetic:
            first, second = _describe_node(left, columns), _describe_node(right, columns)
            if isinstance(operator, ast.MatMult):
                return f"the interaction of {first} and {second}"
            has_interaction = isinstance(operator, ast.Mult)
            return f"{first} and {second}" + " with their interaction" * has_interaction
        case ast.Call(ast.Name(function), [first_argument, *_]):
            variable = _describe_node(first_argument, columns, is_arithmetic=True)
            if function in _FUNCTION_PHRASES:
                return _FUNCTION_PHRASES[function].format(variable)
            return _describe_basis(function, node, variable)
    text = ast.unparse(node)
    for alias in filter(lambda alias: alias != columns[alias], columns):
        text = text.replace(alias, columns[alias])
    return text


def _describe_basis(function: str, call: ast.Call, variable: str) -> str:
    names = ("degree",) if function == "poly" else ("df", "knots", "degree")
    nodes = dict(zip(names, call.args[1:], strict=False))
    nodes |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    values = {name: ast.unparse(node) for name, node in nodes.items()}
    degree = values.get("degree", "1" if function == "poly" else "3")
    shape = _DEGREE_NAMES.get(int(degree) if degree.isdecimal() else 0, f"degree-{degree}")
    if function == "poly":
        return f"a {shape} polynomial of {variable}"
    details = [f"{values['df']} df"] if "df" in values else []
    details += [f"knots at {values['knots'].strip('[]()')}"] if "knots" in values else []
    kind = "natural cubic" if function == "cr" else shape
    return f"a {kind} spline of {variable}" + "".join(f" ({detail})" for detail in details)
