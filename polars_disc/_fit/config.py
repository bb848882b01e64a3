"""The validated options of a fit, shared by `fit`, `augment` and expressions."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import polars as pl

from polars_disc._binning.encodings import check_encoding, check_encoding_target
from polars_disc._columns.auxiliary import (
    AuxiliaryColumns,
    TypedColumn,
    is_fold_count,
    resolve_column,
)
from polars_disc._columns.spec import normalize_special_codes
from polars_disc._columns.weights import check_weight_options
from polars_disc._utils.validation import (
    as_list,
    check_argument,
    check_bool,
    check_choice,
    check_integer,
    get_choices,
    to_python_scalar,
)
from polars_disc.errors import OptionError, Parameter
from polars_disc.methods import Method, as_method
from polars_disc.typing import Closed, Columns, Encoding, Label, Missing, Special, Task, WeightType

type MethodList = str | Method | Sequence[str | Method]
type Methods = MethodList | Mapping[Any, MethodList] | None

_MIN_CANDIDATES = 8


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`, for the functions that forward them."""

    methods: Methods
    columns: Columns
    event: Label | None
    encode: Encoding
    replace: bool
    by: str | Sequence[str] | None
    weights: str | None
    weight_type: WeightType | None
    special: Special
    missing: Missing
    closed: Closed
    round_cuts: bool
    task: Task
    max_candidates: int | None
    executor: Executor | None


class AugmentOptions(FitOptions, total=False):
    """The keywords of `augment`."""

    folds: int | str | None


@dataclass(frozen=True)
class FitConfig:
    """The options of a fit. The constructor runs every check that needs no schema or data.

    See `polars_disc.fit` and `polars_disc.augment` for the fields.
    """

    target: str | None = None
    methods: Methods = None
    columns: Columns = None
    event: Label | None = None
    encode: Encoding = "index"
    replace: bool = False
    by: str | Sequence[str] | None = None
    weights: str | None = None
    weight_type: WeightType | None = None
    special: Special = None
    missing: Missing = "null"
    closed: Closed = "right"
    round_cuts: bool = False
    task: Task = "auto"
    max_candidates: int | None = None
    executor: Executor | None = None
    folds: int | str | None = None
    temporary_fold_name: str = "__polars_disc_fold"
    """If `folds` is a number, the column in which the caller supplies the fold of each row."""

    def __post_init__(self) -> None:
        is_name = isinstance(self.target, str | None)
        check_argument(is_name, "target", self.target, "a column's name")
        check_weight_options(self.weights, self.weight_type)
        self._normalize_fields()
        self._check_values()
        if self.target is None:
            self._check_options_need_no_target()
        if isinstance(self.methods, Mapping) and self.columns is not None:
            raise OptionError("a dict of methods chooses the columns itself; leave columns out")
        for method in self.explicit_methods:
            self._check_method(method)

    @property
    def group_names(self) -> list[str]:
        """The names of the `by` columns."""
        return normalize_column_names("by", self.by)

    @property
    def fold_name(self) -> str:
        """The name of the fold column. Meaningful only if `folds` is not None."""
        return self.folds if isinstance(self.folds, str) else self.temporary_fold_name

    @property
    def auxiliary_roles(self) -> dict[str, str]:
        """The names of the auxiliary columns, each with its description for error messages."""
        roles = dict.fromkeys(self.group_names, "group column")
        if self.folds is not None:
            roles[self.fold_name] = "column of folds"
        if self.weights is not None:
            roles[self.weights] = "weights column"
        if self.target is not None:
            roles[self.target] = "target"
        return roles

    @property
    def special_codes(self) -> list[Any] | dict[str, list[Any]]:
        """The special codes, as one list for all columns or as lists by column name."""
        return normalize_special_codes(self.special)

    @cached_property
    def methods_by_key(self) -> list[tuple[Any, list[Method]]]:
        """Pairs of a column name or selector and its methods. Without a dict, the key is None."""
        if self.methods is None:
            return []
        items = (
            self.methods.items() if isinstance(self.methods, Mapping) else [(None, self.methods)]
        )
        pairs = [(key, _normalize_methods(methods)) for key, methods in items]
        has_methods = bool(pairs) and all(methods for _, methods in pairs)
        check_argument(has_methods, "methods", self.methods, "one method or more")
        return pairs

    @property
    def explicit_methods(self) -> list[Method]:
        """The unique methods that the user passed. Empty if the defaults apply."""
        all_methods = (method for _, methods in self.methods_by_key for method in methods)
        return list(dict.fromkeys(all_methods))

    def resolve_auxiliary_columns(self, schema: Mapping[str, pl.DataType]) -> AuxiliaryColumns:
        """Look up the target, weight, group and fold columns in `schema`."""
        columns = {
            name: resolve_column(name, schema, role) for name, role in self.auxiliary_roles.items()
        }
        return self.build_auxiliary_columns(columns)

    def build_auxiliary_columns(self, columns: Mapping[str, TypedColumn]) -> AuxiliaryColumns:
        """Build the auxiliary columns from an entry for each name in `auxiliary_roles`."""
        if self.folds is not None and self.folds in (*self.group_names, self.target):
            raise OptionError(
                t"{Parameter('folds', self.folds)} is also the target or a group column; "
                t"use another column"
            )
        return AuxiliaryColumns.from_columns(
            target=None if self.target is None else columns[self.target],
            weights=None if self.weights is None else columns[self.weights],
            by=[columns[name] for name in self.group_names],
            folds=None if self.folds is None else columns[self.fold_name],
            task=self.task,
            event=self.event,
            weight_type=self.weight_type,
            needs_weight_type=self._needs_weight_type(),
        )

    def _needs_weight_type(self) -> bool:
        """Return whether the result for integer weights depends on `weight_type`."""
        if self.encode == "woe":
            return True
        if self.explicit_methods:
            return any(method.uses_row_counts for method in self.explicit_methods)
        return self.target is not None

    def _normalize_fields(self) -> None:
        """Replace iterators, which can be read only once, and NumPy scalars."""
        for name in ("methods", "columns", "by"):
            value = getattr(self, name)
            if isinstance(value, Iterator):
                object.__setattr__(self, name, list(value))
        if isinstance(self.methods, Mapping):
            methods = {key: as_list(value) for key, value in self.methods.items()}
            object.__setattr__(self, "methods", methods)
        object.__setattr__(self, "special", normalize_special_codes(self.special))
        for name in ("max_candidates", "event", "folds"):
            object.__setattr__(self, name, to_python_scalar(getattr(self, name)))

    def _check_values(self) -> None:
        is_folds_expr = isinstance(self.folds, pl.Expr)
        check_argument(not is_folds_expr, "folds", self.folds, "a number or a column's name")
        check_encoding(self.encode, Parameter("by") if self.group_names else None)
        check_choice("missing", self.missing, get_choices(Missing))
        check_choice("closed", self.closed, get_choices(Closed))
        check_choice("task", self.task, get_choices(Task))
        check_bool("round_cuts", self.round_cuts)
        check_bool("replace", self.replace)
        check_integer("max_candidates", self.max_candidates, _MIN_CANDIDATES, optional=True)
        is_label = isinstance(self.event, str | int | float | None)
        check_argument(is_label, "event", self.event, "one of the target's classes")
        is_executor = self.executor is None or hasattr(self.executor, "submit")
        check_argument(is_executor, "executor", self.executor, "a concurrent.futures.Executor")
        if self.folds is not None:
            is_fold_count(self.folds)  # Raises if the number is out of range.
            check_encoding(self.encode, Parameter("folds"))

    def _check_options_need_no_target(self) -> None:
        check_encoding_target(self.encode, None)
        for name in ("event", "folds"):
            if getattr(self, name) is not None:
                parameter = Parameter(name)
                raise OptionError(
                    t"{parameter:name} needs a target; name one, or leave {parameter:name} out"
                )

    def _check_method(self, method: Method) -> None:
        """Raise `OptionError` if `method` is incompatible with the other options."""
        if method.is_supervised and self.target is None:
            is_categorical = method.input_type == "levels"
            alternatives = "frequent_levels" if is_categorical else "kmeans or equal_frequency"
            raise OptionError(
                f"{method.name} learns from a target; name one, or use an unsupervised method "
                f"such as {alternatives}"
            )
        if method.input_type == "multivariate":
            for name in ("by", "folds", "max_candidates"):
                if getattr(self, name):
                    raise OptionError(
                        t"{method.name} searches all rows at once, and cannot be used with "
                        t"{Parameter(name)}; remove that option, or fit this method separately"
                    )
        if method.has_joint_search and (self.max_candidates or self.executor):
            raise OptionError(
                t"{method.name} needs all rows in one process; drop "
                t"{Parameter('max_candidates'):name} and {Parameter('executor'):name}, "
                t"or use chimerge"
            )


def check_keywords(keywords: Mapping[str, object], options_type: type, caller_name: str) -> None:
    """Raise `OptionError` for a keyword that is not a key of the TypedDict `options_type`."""
    allowed_keywords = options_type.__annotations__
    for name in keywords:
        if name not in allowed_keywords:
            raise OptionError(
                f"{caller_name} takes no {name!r}; it takes {', '.join(allowed_keywords)}"
            )


def normalize_column_names(parameter: str, value: str | Sequence[str] | None) -> list[str]:
    """Return an argument that takes one or several column names as a list without duplicates."""
    names = as_list(value)
    are_strings = all(isinstance(name, str) for name in names)
    check_argument(are_strings, parameter, value, "one or more column names")
    return list(dict.fromkeys(names))


def _normalize_methods(methods: MethodList) -> list[Method]:
    return list(dict.fromkeys(as_method(method) for method in as_list(methods)))
