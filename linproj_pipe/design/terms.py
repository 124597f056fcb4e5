"""Parsing and evaluation of a covariate or phenotype: a column name or a formulaic term."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
lazy import formulaic
lazy import pandas as pd

from linproj_pipe.design.cell_checks import check_dates, check_levels, check_numeric_values
from linproj_pipe.design.columns import Column, quote_name
from linproj_pipe.io.tables import Table, normalize_text
from linproj_pipe.stats.model.groups import compute_group_means
from linproj_pipe.utils.errors import ErrorCollector, InputError, format_list, suggest_name
from linproj_pipe.utils.typing import FloatArray, IntArray

_MATH_FUNCTIONS = "log", "log2", "log10", "exp", "sqrt", "abs"
_SUBJECT_FUNCTIONS = "within", "between"
# formulaic evaluates a term as Python. This allowlist restricts a config to arithmetic.
_ALLOWED_FUNCTIONS = (
    "C",
    "I",
    "bs",
    "cr",
    "poly",
    "center",
    "scale",
    *_MATH_FUNCTIONS,
    *_SUBJECT_FUNCTIONS,
)
_BASIS_FUNCTIONS = "bs", "cr", "poly"
_ALLOWED_ARGUMENT_NODES = (ast.BinOp, ast.UnaryOp, ast.List, ast.Tuple)


@dataclass
class FormulaTerm:
    """A parsed covariate or phenotype.

    An alias is the identifier of a column in `formula`. A plain column has the alias `x`.

    Attributes
    ----------
    text
        The term as written in the config.
    formula
        The formulaic expression, with aliases for quoted names. None for a plain column.
    columns
        Column names by alias.
    categorical
        Aliases within C().
    numeric
        Aliases within any other function.
    bare
        Aliases outside any function, whose type is inferred from their cells.
    declared_numeric
        Normalised names of the columns that are the sole argument of I().
    subject_indices : (n_rows,) ndarray or None
        Each analysed row's subject, for within() and between(). Set by `bind_visits`.
    """

    text: str
    formula: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    numeric: set[str] = field(default_factory=set)
    bare: set[str] = field(default_factory=set)
    declared_numeric: set[str] = field(default_factory=set)
    subject_indices: IntArray | None = None

    @classmethod
    def parse(cls, text: str, table: Table) -> Self:
        """Parse `text` as a column name of `table` or, failing that, as a formula term.

        Raises
        ------
        InputError
            If `text` names an unknown column, or uses unsupported syntax or functions.
        """
        if table.find_column(text) is not None or not re.search(r"[(:*+^/`~|]", text):
            table.get_cells(text)
            return cls(text, columns={"x": text}, bare={"x"})
        if random_effect := re.search(r"\|\s*([\w:/]+|`[^`]+`)\s*(\)|$)", text):
            group = re.split("[:/]", random_effect[1])[0]
            raise InputError(
                f"{text!r} is a random effect, which is not supported. For sites or scanners, "
                f"write C({group}) instead. For repeated scans, remove it and set "
                f"`repeated: true`; for relatives, `family_column: {group.strip('`')}`."
            )
        term = cls(text)
        aliased = re.sub(r"`([^`]+)`", lambda name: term._register_quoted_name(name[1]), text)
        term.formula = aliased.replace("^", "**")  # parse as a power; rejected below
        try:
            term._visit_sum(term.syntax_tree, table)
        except SyntaxError, RecursionError:
            is_unbalanced = text.count("(") != text.count(")")
            quoting_advice = "Quote a term that contains a comma. " * is_unbalanced
            raise InputError(
                f"{text!r} is neither a column nor a term. {quoting_advice}Within a term, "
                "enclose a name with spaces in `backticks`. "
                + suggest_name(text, filter(None, table.header))
            ) from None
        if "^" in aliased:
            raise InputError(f"For a power, write {text.replace('^', '**')}.")
        if not term.columns:
            raise InputError(f"The term {text!r} uses no column.")
        errors = ErrorCollector()
        for name in term.columns.values():
            with errors.collect_errors():
                table.get_cells(name)
        errors.raise_errors()
        return term

    @property
    def between_text(self) -> str | None:
        """The term between(x) if this term is within(x), and otherwise None."""
        match self.formula and self.syntax_tree:
            case ast.Call(ast.Name("within")):
                return self.text.replace("within", "between", 1)
        return None

    @property
    def is_single_factor(self) -> bool:
        """Whether the term is C(x)."""
        match self.formula and self.syntax_tree:
            case ast.Call(ast.Name("C")):
                return True
        return False

    @property
    def has_product(self) -> bool:
        """Whether the term has the formula operator `:` or `*`, outside any function."""
        return bool(self.formula) and _has_product(self.syntax_tree)

    @property
    def uses_subject_means(self) -> bool:
        return any(
            f"{name}(" in (self.formula or "").replace(" ", "") for name in _SUBJECT_FUNCTIONS
        )

    def bind_visits(self, subject_indices: IntArray, time_columns: Set[str]) -> None:
        """Prepare the term for an analysis of repeated scans.

        Parameters
        ----------
        subject_indices : (n_rows,) ndarray
        time_columns
            Normalised names of the columns of `time`. They are numeric even if they hold a few
            whole numbers.
        """
        self.subject_indices = subject_indices
        self.numeric |= {
            alias for alias in self.bare if normalize_text(self.columns[alias]) in time_columns
        }

    def read_columns(
        self, columns: Mapping[str, Column], declared_numeric: Set[str], column_count: int = 1
    ) -> dict[str, Any]:
        """Check and parse the cells of each column in the term.

        Parameters
        ----------
        columns
            Columns by name, restricted to the analysed rows.
        declared_numeric
            Normalised names of the columns that are exempt from `check_numeric_values`.
        column_count
            The number of phenotypes in the screen that contains this term, or 1.

        Returns
        -------
        data : dict of str to (n_rows,) ndarray
            By alias: floats for a numeric column, and levels as strings for a categorical one.

        Raises
        ------
        InputError
            If a cell fails its checks.
        """
        errors, data = ErrorCollector(), {}
        for alias, name in self.columns.items():
            with errors.collect_errors():
                data[alias] = self._read_column(
                    alias, columns[name], normalize_text(name) in declared_numeric, column_count
                )
        errors.raise_errors()
        return data

    def count_columns(self, data: Mapping[str, Any]) -> int:
        """Return an upper bound on the design columns for `data`, without building them."""
        column_counts = {
            alias: 1 if values.dtype.kind == "f" else len(set(values))
            for alias, values in data.items()
        }
        return (
            _count_columns(self.syntax_tree, column_counts) if self.formula else column_counts["x"]
        )

    def evaluate(self, data: dict[str, Any], row_numbers: Sequence[int]) -> tuple[FloatArray, str]:
        """Build the term's columns of the design matrix.

        Parameters
        ----------
        data : dict of str to (n_rows,) ndarray
            The result of `read_columns`.
        row_numbers
            Each row's number in the table file, for error messages.

        Returns
        -------
        values : (n_rows, n_columns) ndarray
            The design columns, without the intercept.
        coding : str
            A description of the coding, such as "numeric" or "3 categories".

        Raises
        ------
        InputError
            If the formula cannot be evaluated, or has a non-finite value.
        """
        if self.formula:
            values = self._build_model_matrix(data, row_numbers)
        elif data["x"].dtype.kind == "f":
            values = data["x"][:, None]
        else:
            values = (data["x"][:, None] == np.unique(data["x"])[1:]).astype(float)
        if is_categorical(data):
            sizes = list(Counter(zip(*data.values(), strict=True)).values())
            # A category with a single row is often a typo.
            singleton_suffix = f", {sizes.count(1)} with a single subject" if 1 in sizes else ""
            return values, "1 category" if len(
                sizes
            ) == 1 else f"{len(sizes)} categories{singleton_suffix}"
        return values, "numeric" if values.shape[1] == 1 else f"{values.shape[1]} columns"

    def evaluate_at(self, data: dict[str, Any], points: dict[str, Any]) -> FloatArray:
        """Build the columns, (n_points, n_columns), at `points`, with the knots of `data`."""
        with warnings.catch_warnings(action="ignore"):
            matrix = self._apply_formula(self._apply_formula(self.formula, data).model_spec, points)
        values: FloatArray = matrix.drop(columns="Intercept").to_numpy(dtype=float)
        return values

    @property
    def syntax_tree(self) -> ast.expr:
        """The formula parsed as Python, with `@` substituted for formulaic's `:`."""
        return ast.parse((self.formula or "").replace(":", "@").strip(), mode="eval").body

    def _read_column(self, alias: str, column: Column, is_declared: bool, column_count: int) -> Any:
        if alias in self.categorical and alias not in self.numeric:
            check_dates(column, as_categories=True)
            return np.array(column.levels)
        if not is_declared or not column.has_numeric_cells or not column.cells[0].isdigit():
            check_dates(column, as_categories=False)
        if alias not in self.numeric and not column.has_numeric_cells:
            check_levels(column)
            return np.array(column.levels)
        if not is_declared:
            check_numeric_values(column, column_count, is_bare=alias not in self.numeric)
        return column.parse_numbers()

    def _build_model_matrix(self, data: dict[str, Any], row_numbers: Sequence[int]) -> FloatArray:
        try:
            with warnings.catch_warnings(action="ignore"):
                matrix = self._apply_formula(self.formula, data)
            values: FloatArray = matrix.drop(columns="Intercept").to_numpy(dtype=float)
        except Exception as error:
            raise InputError(f"The term {self.text!r} cannot be evaluated: {error}") from None
        if (non_finite_indices := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            numbers = sorted(row_numbers[index] for index in non_finite_indices.tolist())
            raise InputError(
                f"The term {self.text!r} has no finite value in rows {format_list(numbers)}."
            )
        return values

    def _apply_formula(self, specification: Any, data: dict[str, Any]) -> Any:
        context = {name: getattr(np, name) for name in _MATH_FUNCTIONS}
        context |= {"within": self._subtract_subject_means, "between": self._compute_subject_means}
        return formulaic.model_matrix(
            specification, pd.DataFrame(data), context=context, na_action="ignore"
        )

    def _compute_subject_means(self, values: Any) -> FloatArray:
        if self.subject_indices is None:
            raise InputError("within() and between() need `repeated: true` or `time`.")
        means = compute_group_means(np.asarray(values, float), self.subject_indices)
        return means[self.subject_indices]

    def _subtract_subject_means(self, values: Any) -> FloatArray:
        return np.asarray(values, float) - self._compute_subject_means(values)

    def _register_quoted_name(self, name: str) -> str:
        alias_by_name = {column: alias for alias, column in self.columns.items()}
        alias = alias_by_name.get(name, f"quoted_{len(alias_by_name)}_")
        self.columns[alias] = name
        return alias

    def _visit_sum(self, node: ast.expr, table: Table) -> None:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            self._visit_sum(node.left, table)
            self._visit_sum(node.right, table)
        elif self._visit_product(node) is None:
            raise InputError(self._format_arithmetic_error(node, table))

    def _visit_product(self, node: ast.expr) -> set[str] | None:
        """Register the columns of a product, and return its factors, or None for arithmetic."""
        match node:
            case ast.BinOp(left, ast.Add() | ast.Mult() | ast.MatMult() as operator, right):
                first, second = self._visit_product(left), self._visit_product(right)
                if first and second and (isinstance(operator, ast.Add) or not first & second):
                    return first | second
            case ast.Name(alias):
                self._register_alias(alias, self.bare)
                return {alias}
            case ast.Call():
                self._visit_expression(node, self.numeric)
                return {ast.dump(node)}
        return None

    def _format_arithmetic_error(self, summand: ast.expr, table: Table) -> str:
        assert self.formula
        source = self.formula.strip().encode()
        start, end = summand.col_offset, summand.end_col_offset
        if not any(isinstance(node, ast.Name) for node in ast.walk(summand)):
            start, end = 0, len(source)  # a constant, as in age + 1
        arithmetic = source[start:end].decode().replace(":", "*")
        arithmetic = re.sub(r"^(\w+)\s*\*\s*\1$", r"\1**2", arithmetic)
        corrected = f"{source[:start].decode()}I({arithmetic}){source[end:].decode()}"
        for alias, name in self.columns.items():
            corrected = re.sub(rf"\b{alias}\b", quote_name(name).replace("\\", r"\\"), corrected)
        names = [self.columns.get(token, token) for token in re.findall(r"\w+", arithmetic)]
        for name in names:
            if (
                table.find_column(name) is not None
                and not Column.from_table(table, name, []).has_numeric_cells
            ):
                return (
                    f"{self.text!r} is arithmetic, but {name!r} is categorical. List each "
                    "column once, and write a:b for the combinations of two."
                )
        return (
            f"The operators in {self.text!r} are formula syntax, not arithmetic. "
            f"For arithmetic, write {corrected}."
        )

    def _visit_expression(self, node: ast.AST, aliases: set[str]) -> None:
        """Validate `node` against the allowlist, and register each column by its context."""
        match node:
            case ast.Name(alias):
                self._register_alias(alias, aliases)
            case ast.Call(function, arguments, keywords):
                name = ast.unparse(function)
                if name not in (
                    *_ALLOWED_FUNCTIONS,
                    *(f"np.{math_function}" for math_function in _MATH_FUNCTIONS),
                ):
                    raise InputError(
                        f"{self.text!r} is not a column, and {name!r} is not a supported function. "
                        "Within a term, enclose a column name with brackets in `backticks`. "
                        f"The functions are: {', '.join(_ALLOWED_FUNCTIONS)}."
                    )
                if name == "C" and (
                    keywords or [type(argument) for argument in arguments] != [ast.Name]
                ):
                    raise InputError(
                        f"In {self.text!r}, C() takes exactly one argument, a column. The choice "
                        "of a covariate's reference level changes no result."
                    )
                if name == "I" and len(arguments) == 1 and isinstance(arguments[0], ast.Name):
                    alias = arguments[0].id
                    self.declared_numeric.add(normalize_text(self.columns.get(alias, alias)))
                for argument in (*arguments, *(keyword.value for keyword in keywords)):
                    self._visit_expression(
                        argument, self.categorical if name == "C" else self.numeric
                    )
            case ast.Constant(int() | float()):
                pass
            case _ if isinstance(node, _ALLOWED_ARGUMENT_NODES):
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self._visit_expression(child, aliases)
            case _:
                raise InputError(
                    f"The term {self.text!r} may contain only columns, numbers and arithmetic. "
                    "Enclose a column name with dots or spaces in `backticks`."
                )

    def _register_alias(self, alias: str, aliases: set[str]) -> None:
        self.columns.setdefault(alias, alias)
        aliases.add(alias)


def _has_product(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and (
        not isinstance(node.op, ast.Add) or _has_product(node.left) or _has_product(node.right)
    )


def _count_columns(node: ast.AST, column_counts: Mapping[str, int]) -> int:
    """Return an upper bound on the design columns of `node`, given `column_counts` by alias."""
    match node:
        case ast.Name(alias):
            return column_counts.get(alias, 1)
        case ast.BinOp(left, operator, right):
            first, second = (
                _count_columns(left, column_counts),
                _count_columns(right, column_counts),
            )
            return first + second + (0 if isinstance(operator, ast.Add) else first * second)
        case ast.Call(ast.Name("C"), [argument]):
            return _count_columns(argument, column_counts)
        case ast.Call(ast.Name(function), arguments, keywords) if function in _BASIS_FUNCTIONS:
            sizes = [
                *arguments[1:],
                *(keyword.value for keyword in keywords if keyword.arg in ("df", "degree")),
            ]
            numbers = [size.value for size in sizes if isinstance(size, ast.Constant)]
            return max([1, *(number for number in numbers if isinstance(number, int))])
    return 1


def is_categorical(data: Mapping[str, Any]) -> bool:
    """Return whether every array from `FormulaTerm.read_columns` is categorical."""
    return all(column.dtype.kind != "f" for column in data.values())
