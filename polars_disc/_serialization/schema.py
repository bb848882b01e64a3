"""The schema of the current version of each saved format. See docs/saved-format.md.

These classes alone define the JSON keys: a key is the `name` of its field, or else the attribute's
name. Changing a key or a type needs a new format version and a migration. A field that defaults to
`UNSET` is omitted from the file when it does not apply.

msgspec checks the types and ranges. The readers check that the fields agree with each other.
"""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field

from polars_disc.typing import Closed, Encoding, Label, Level, Missing, Side, WeightType

MODEL_FORMAT = "polars_disc.model"
MODEL_VERSION = 3
SCORECARD_FORMAT = "polars_disc.scorecard"
SCORECARD_VERSION = 1

type Number = int | float
"""A physical value. An integer may have 128 bits, and is not converted to a float."""

type Count = Annotated[float, Meta(ge=0)]
type Weight = Annotated[float, Meta(gt=0)]
type Probability = Annotated[float, Meta(ge=0, le=1)]
type Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


class SavedHeader(Struct):
    """The keys that every version of both formats starts with."""

    format: str
    version: Annotated[int, Meta(ge=1)]


class SavedDtype(Struct):
    """The class name of a Polars dtype, and the parameters that it has."""

    name: str
    precision: int | UnsetType | None = UNSET
    scale: int | UnsetType = UNSET
    time_unit: str | UnsetType = UNSET
    time_zone: str | UnsetType | None = UNSET


class SavedTarget(Struct):
    name: str
    labels: list[Label] | None


class SavedGroupColumn(Struct):
    name: str
    dtype: SavedDtype
    keys: list[str | bool | int | float | None]
    """The physical value for each group. NaN and the infinities are strings."""


class SavedMethodConfig(Struct):
    method: str
    values: dict[str, Any]
    criteria: list[str]


class SavedTailRule(Struct):
    """A D-MIAT rule. The fields after `cut` are those of `RULE_METRICS`."""

    side: Side
    criterion: str
    class_code: int = field(name="label")
    cut: Number
    rows: float
    hits: float
    support: float
    lift: float
    entropy: float
    p_value: float


class SavedSegment(Struct, kw_only=True):
    """The edits and statistics of one group, or of all rows."""

    custom_labels: list[str] | UnsetType = field(name="labels", default=UNSET)
    merge_targets: list[int] | UnsetType = field(name="homes", default=UNSET)
    note: str | None
    counts: list[list[Count]]
    row_counts: list[Count] | UnsetType = field(name="rows", default=UNSET)
    mean_weights: list[Weight] | UnsetType = UNSET
    effective_weights: list[Weight] | UnsetType = UNSET
    means: list[float | None] | UnsetType = UNSET


class SavedIntervalSegment(SavedSegment):
    cuts: list[Number]
    rules: list[SavedTailRule]
    centers: list[Number]
    min_max: list[Number] = field(name="extremes")


class SavedCategoricalSegment(SavedSegment):
    levels: list[list[Level]]
    other_bin_index: int = field(name="other")


class _SavedColumnBase(Struct, tag_field="kind"):
    column: str
    dtype: SavedDtype
    method: str
    method_config: SavedMethodConfig = field(name="options")
    has_output: bool = field(name="adds")


class SavedIntervalColumn(_SavedColumnBase, tag="intervals"):
    closed: Closed
    special_codes: list[Number] = field(name="special")
    segments: Annotated[list[SavedIntervalSegment], Meta(min_length=1)] = field(name="parts")


class SavedCategoricalColumn(_SavedColumnBase, tag="levels"):
    infrequent_levels: list[Level] | None = field(name="rare")
    special_codes: list[Level] = field(name="special")
    segments: Annotated[list[SavedCategoricalSegment], Meta(min_length=1)] = field(name="parts")


type SavedColumn = SavedIntervalColumn | SavedCategoricalColumn


class SavedCuts(Struct):
    """The only segment of a condition on intervals, which has no statistics."""

    cuts: list[Number]


class SavedLevelSets(Struct):
    """The only segment of a condition on levels, which has no statistics."""

    levels: list[list[Level]]
    other_bin_index: int = field(name="other")


class _SavedConditionBase(Struct, tag_field="kind"):
    column: str
    dtype: SavedDtype
    bin_index: int = field(name="slot")


class SavedIntervalCondition(_SavedConditionBase, tag="intervals"):
    closed: Closed
    special_codes: list[Number] = field(name="special")
    segments: tuple[SavedCuts] = field(name="parts")


class SavedCategoricalCondition(_SavedConditionBase, tag="levels"):
    infrequent_levels: list[Level] | None = field(name="rare")
    special_codes: list[Level] = field(name="special")
    segments: tuple[SavedLevelSets] = field(name="parts")


type SavedCondition = SavedIntervalCondition | SavedCategoricalCondition


class SavedSubgroup(Struct):
    conditions: Annotated[list[SavedCondition], Meta(min_length=1)]
    class_code: int | None = field(name="label")
    p_value: Probability | None
    indicator: SavedColumn = field(name="flag")


class SavedSubgroupList(Struct):
    method: str
    method_config: SavedMethodConfig = field(name="options")
    searched_columns: list[str] = field(name="searched")
    subgroups: list[SavedSubgroup] = field(name="rules")


class SavedModel(SavedHeader):
    target: SavedTarget | None
    group_columns: Annotated[list[SavedGroupColumn], Meta(min_length=1)] | None = field(name="by")
    encode: Encoding
    missing: Missing
    replace: bool
    weight_type: WeightType | None
    skipped_columns: list[str] = field(name="passed_over")
    subgroup_lists: list[SavedSubgroupList] = field(name="subgroups")
    columns: list[SavedColumn] = field(name="binnings")


class SavedPointsScale(Struct, forbid_unknown_fields=True):
    points: float
    odds: float
    pdo: float


class SavedCandidate(Struct):
    column: str
    iv: float | None
    coefficient: float | None
    exclusion_reason: str | None = field(name="left_out")


class SavedScoreHistogram(Struct):
    scores: list[Int32]
    counts: list[list[Count]]


class SavedScorecard(SavedHeader):
    scale: SavedPointsScale
    intercept: float
    points: dict[str, list[Int32]]
    candidates: list[SavedCandidate]
    training_histogram: SavedScoreHistogram = field(name="training")
    bins: dict[str, Any]
    """A saved model of any version, which is validated after its migration."""
