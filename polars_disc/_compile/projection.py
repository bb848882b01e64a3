"""Add the output columns of a model to a frame."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import polars as pl
import polars.selectors as cs

from polars_disc._binning.features import build_features
from polars_disc._binning.state import ModelState
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._utils.arrow import FrameT, normalize_pandas_metadata
from polars_disc._utils.names import make_unique_name
from polars_disc.typing import Encoding


class ProjectionPlan:
    """The expressions that transform frames of one schema.

    Building a plan takes longer than applying it to a few rows, so callers cache it.

    Parameters
    ----------
    temporary_stages
        Successive `with_columns` stages, whose columns the outputs read and which are then dropped.
    output_exprs
        The columns to add.
    replaced_names
        The input columns to drop.
    """

    def __init__(
        self,
        temporary_stages: Sequence[Sequence[pl.Expr]],
        output_exprs: Sequence[pl.Expr],
        replaced_names: Sequence[str] = (),
    ) -> None:
        self._temporary_stages = [stage for stage in temporary_stages if stage]
        self._output_exprs = output_exprs
        self._replaced_names = replaced_names
        temporary_names = [expr.meta.output_name() for stage in temporary_stages for expr in stage]
        self._dropped_names = [*temporary_names, *replaced_names]

    def apply_to_frame(self, frame: FrameT, polars_frame: pl.DataFrame | pl.LazyFrame) -> FrameT:
        """Transform a Polars or Arrow `frame`. `polars_frame` is the same data in Polars."""
        result: Any = polars_frame
        for stage in self._temporary_stages:
            result = result.with_columns(stage)
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            outputs = result.select(self._output_exprs).to_arrow()
            return cast("FrameT", self._append_arrow_columns(frame, outputs))
        result = result.with_columns(self._output_exprs)
        if self._dropped_names:
            result = result.drop(cs.by_name(self._dropped_names, require_all=False))
        return cast("FrameT", result)

    def _append_arrow_columns(self, table: Any, outputs: Any) -> Any:
        """Append to the original table, whose types a round trip through Polars would change."""
        for field, column in zip(outputs.schema, outputs.columns, strict=True):
            table = table.append_column(field, column)
        metadata = table.schema.metadata or {}
        if pandas_metadata := metadata.get(b"pandas"):
            metadata |= {b"pandas": normalize_pandas_metadata(pandas_metadata)}
            table = table.replace_schema_metadata(metadata)
        replaced_names = [name for name in self._replaced_names if name in table.column_names]
        return table.drop_columns(replaced_names)


class ModelProjection(ProjectionPlan):
    """The projection plan of a model, for frames with the columns of `schema`.

    `temporary_columns` computes those columns of `schema` that the frames lack, such as the fold
    of each row. They are dropped from the result.
    """

    def __init__(
        self,
        state: ModelState,
        encode: Encoding,
        schema: Mapping[str, pl.DataType],
        temporary_columns: Sequence[pl.Expr] = (),
    ) -> None:
        features = build_features(state, encode, schema)
        temporary_stages = [temporary_columns]
        segment_id = None
        if state.groups is not None:
            used_names = {*schema, *(feature.name for feature in features)}
            segment_id_name = make_unique_name("segment_id", used_names)
            group_index = state.groups.build_group_index_expr(schema)
            temporary_stages.append([group_index.alias(segment_id_name)])
            segment_id = pl.col(segment_id_name)
        compiler = ExprCompiler(schema, segment_id)
        output_exprs = [compiler.compile_feature(feature) for feature in features]
        replaced_names = state.input_columns if state.replace else ()
        super().__init__(temporary_stages, output_exprs, replaced_names)
