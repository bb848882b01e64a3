import pickle
import shlex

import polars as pl
import pytest

import polars_disc as disc
from polars_disc._cli import commands
from polars_disc._cli.messages import format_error
from polars_disc.errors import MissingExtraError, Parameter

ERROR_TYPES = [
    disc.OptionError,
    disc.ColumnError,
    disc.DataError,
    disc.FileError,
    MissingExtraError,
]


def format_for_fit(error):
    return format_error(error, commands.fit.params)


@pytest.mark.parametrize(
    ("message", "python_text", "command_text"),
    [
        (t"{Parameter('overwrite', True)}", "overwrite=True", "--overwrite"),
        (t"{Parameter('event', True)}", "event=True", "--event true"),
        (t"{Parameter('skip_rows', 2)}", "skip_rows=2", "--skip-rows 2"),
        (t"{Parameter('quote', '')}", "quote=''", "--quote ''"),
        (t"{Parameter('by')}", "by=", "--by"),
        (t"{Parameter('by', ['a', 'b'])}", "by=['a', 'b']", "--by 'a' --by 'b'"),
        (t"{Parameter('executor'):name}", "executor", "--scheduler"),
        (t"{Parameter('max_bins', 3)}", "max_bins=3", "max_bins=3"),
        (
            t"{'a by=b'!r}: {t'{0.5:.0%} {Parameter("by")}'}",
            "'a by=b': 50% by=",
            "'a by=b': 50% --by",
        ),
        ("plain by=text", "plain by=text", "plain by=text"),
    ],
)
def test_error_names_keywords_in_python_and_flags_in_command(message, python_text, command_text):
    error = disc.OptionError(message)
    assert error.args == (python_text,)
    assert format_for_fit(error) == command_text


@pytest.mark.parametrize("value", ["it's", "a\\b", "$HOME", "a b", '"'])
def test_suggested_flag_value_survives_shell_parsing(value):
    error = disc.FileError(t"{Parameter('null', value)}")
    assert shlex.split(format_for_fit(error)) == ["--null", value]


@pytest.mark.parametrize("error_type", ERROR_TYPES)
def test_pickled_error_keeps_type_and_parameters(error_type):
    unpicklable = (number for number in range(2))
    error = error_type(t"{unpicklable!r:.10}; pass {Parameter('overwrite', True)}")
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is error_type
    assert str(restored) == "<generator; pass overwrite=True"
    assert format_for_fit(restored) == "<generator; pass --overwrite"


@pytest.mark.parametrize("error_type", ERROR_TYPES)
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_error_in_polars_callback_keeps_type(error_type, engine):
    def raise_error(_):
        raise error_type(t"pass {Parameter('overwrite', True)}")

    query = pl.LazyFrame({"x": [1]}).select(pl.col("x").map_batches(raise_error, pl.Int64))
    with pytest.raises(error_type, match="pass overwrite=True"):
        query.collect(engine=engine)
