"""The text that `save` writes, and how `load` treats valid and damaged files."""

import json
import math
import pickle
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import polars_disc as disc

VERSION_1 = Path(__file__).with_name("version_1")
VERSION_2 = Path(__file__).with_name("version_2")
VERSION_3 = Path(__file__).with_name("version_3")


@pytest.fixture
def model_path(frame, tmp_path):
    path = tmp_path / "model.json"
    disc.fit(frame.head(90), "kind", by="region", columns="size", special=-9).save(path)
    return path


def iter_key_paths(node, prefix=()):
    """Yield the path to each value of a JSON document, visiting the first item of each list."""
    children = node.items() if isinstance(node, dict) else enumerate(node[:1])
    for key, child in children:
        yield (*prefix, key)
        if isinstance(child, dict | list):
            yield from iter_key_paths(child, (*prefix, key))


def write_with_value(path, text, key_path, value):
    """Write the JSON `text` to `path`, with `value` at `key_path`."""
    document = json.loads(text)
    reduce(getitem, key_path[:-1], document)[key_path[-1]] = value
    path.write_text(json.dumps(document))


def write_without_key(path, text, key_path):
    document = json.loads(text)
    del reduce(getitem, key_path[:-1], document)[key_path[-1]]
    path.write_text(json.dumps(document))


def replace_value(path, key_path, value):
    write_with_value(path, path.read_text(), key_path, value)


def compute_all_outputs(model, rows):
    model.transform(rows)
    model.table()
    model.summary()
    str(model).encode()
    model.to_sql("duckdb").encode()
    if isinstance(model, disc.Model):
        model.rules()


def test_save_reproduces_the_keys_values_and_lines_of_a_version_3_file(tmp_path):
    frozen_text = (VERSION_3 / "sampling.json").read_text()
    disc.load(VERSION_3 / "sampling.json").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert json.loads(text) == json.loads(frozen_text)
    lines = text.splitlines()
    frozen_lines = frozen_text.splitlines()
    binnings_start = frozen_lines.index('  "binnings": [') + 1
    assert lines[:binnings_start] == frozen_lines[:binnings_start]
    assert lines[-2:] == frozen_lines[-2:]
    binnings = [json.loads(line.removesuffix(",")) for line in lines[binnings_start:-2]]
    assert binnings == json.loads(frozen_text)["binnings"]


def test_save_raises_rather_than_writing_nan_as_null(model_path):
    original_content = model_path.read_bytes()
    model = disc.load(model_path)
    model._state.columns[0].bins.statistics.counts[0, 0] = math.nan
    with pytest.raises(disc.DataError, match=r"not finite.*counts\[0\]\[0\]"):
        model.save(model_path)
    assert model_path.read_bytes() == original_content


def test_save_keeps_non_ascii_and_control_characters_in_names(tmp_path):
    name = 'größe\u2028\n"😀"'
    model = disc.fit(pl.DataFrame({name: [1, 9]}), methods=disc.KMeans(2))
    model.save(tmp_path / "model.json")
    assert disc.load(tmp_path / "model.json").cuts(name) == [5]


def test_save_accepts_numpy_scalars_as_options_of_a_custom_method():
    @dataclass(frozen=True)
    class OneCut(disc.Method):
        name = "one_cut"
        learns_from = "values"
        cut: object
        unit: object

        def find_cuts(self, counts):
            return np.array([self.cut])

    method = OneCut(np.float64(1.5), np.str_("cm"))
    model = disc.fit(pl.DataFrame({"x": [1.0, 2.0]}), methods=method)
    assert pickle.loads(pickle.dumps(model)).cuts("x", OneCut(1.5, "cm")) == [1.5]


def test_failed_save_leaves_existing_file_unchanged(model_path, frame):
    original_content = model_path.read_bytes()
    with (
        patch("os.fsync", side_effect=OSError(28, "No space left on device")),
        pytest.raises(disc.FileError, match="No space left"),
    ):
        disc.fit(frame).save(model_path)
    assert model_path.read_bytes() == original_content
    assert list(model_path.parent.iterdir()) == [model_path]


@pytest.mark.parametrize(("dtype", "start"), [(pl.Int128, -(2**127)), (pl.UInt128, 2**128 - 4)])
def test_load_reads_128_bit_integers_exactly(dtype, start, tmp_path):
    frame = pl.Series("x", [start + offset for offset in range(4)], dtype).to_frame()
    disc.fit(frame, methods=disc.Fixed([start + 1])).save(tmp_path / "model.json")
    assert disc.load(tmp_path / "model.json").cuts("x") == [start + 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_accepts_byte_order_mark_and_crlf(model_path, encoding):
    copy_path = model_path.with_suffix(".copy")
    copy_path.write_text(model_path.read_text(), encoding, newline="\r\n")
    assert disc.load(copy_path) == disc.load(model_path)


def test_load_accepts_float_labels_that_were_rewritten_as_integers(model_path):
    replace_value(model_path, ("target", "labels"), [1, 1.5, 2])
    assert disc.load(model_path).rules().schema["label"] == pl.Float64


def test_load_rejects_newer_version(model_path):
    replace_value(model_path, ("version",), 99)
    with pytest.raises(disc.FileError, match=r"format version 99.*upgrade polars_disc"):
        disc.load(model_path)


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"{}", b"\x80\x04cos\nsystem\n", b"[" * 10**5],
    ids=["empty", "array", "object", "pickle", "deep nesting"],
)
def test_load_rejects_other_file_types(model_path, content):
    model_path.write_bytes(content)
    with pytest.raises(disc.FileError, match=r"model\.json.* is not a"):
        disc.load(model_path)


def test_load_rejects_truncated_file(model_path):
    model_path.write_bytes(model_path.read_bytes()[:-40])
    with pytest.raises(disc.FileError, match="is damaged"):
        disc.load(model_path)


def test_load_names_missing_file(tmp_path):
    with pytest.raises(disc.FileError, match=r"cannot read .*none\.json.*No such file"):
        disc.load(tmp_path / "none.json")


def test_load_names_the_path_of_a_value_with_the_wrong_type(model_path):
    replace_value(model_path, ("binnings", 0, "parts", 1, "note"), 5)
    with pytest.raises(disc.FileError, match=r"\$\.binnings\[0\]\.parts\[1\]\.note"):
        disc.load(model_path)


@pytest.mark.parametrize("number", ["1e999", "NaN", "-Infinity", str(10**400)], ids=lambda n: n[:9])
def test_load_rejects_number_that_is_not_a_finite_float(model_path, number):
    replace_value(model_path, ("binnings", 0, "parts", 0, "counts", 0, 0), "placeholder")
    model_path.write_text(model_path.read_text().replace('"placeholder"', number))
    with pytest.raises(disc.FileError, match="is damaged"):
        disc.load(model_path)


@pytest.mark.parametrize("literal", ["1e999", r"'\ud800'", "b'x'", "1j"])
def test_load_rejects_version_1_option_that_json_cannot_hold(literal, tmp_path):
    path = tmp_path / "model.json"
    text = (VERSION_1 / "shops.json").read_text()
    write_with_value(path, text, ("binnings", 0, "options"), f"DMIAT(alpha={literal})")
    with pytest.raises(disc.FileError, match="is damaged"):
        disc.load(path)


@pytest.mark.parametrize("damage", ["delete", {"a": 1}, [[]], math.inf], ids=str)
def test_load_rejects_damage_at_any_key_unless_it_is_harmless(model_path, frame, damage):
    text = model_path.read_text()
    key_paths = list(iter_key_paths(json.loads(text)))
    rejected_count = 0
    for key_path in key_paths:
        if damage == "delete":
            write_without_key(model_path, text, key_path)
        else:
            write_with_value(model_path, text, key_path, damage)
        try:
            model = disc.load(model_path)
        except disc.FileError:
            rejected_count += 1
        else:
            assert model.transform(frame).height == frame.height
            assert model.table().height
    # A method's options are only descriptive, so any JSON is valid under "values".
    assert rejected_count >= sum("values" not in key_path for key_path in key_paths) - 3


@pytest.mark.parametrize("name", ["groups", "edited", "subgroups", "scorecard"])
@pytest.mark.parametrize("value", ["\ud800", True, None, 10**40], ids=ascii)
def test_load_rejects_replaced_value_or_returns_usable_model(name, value, tmp_path):
    text = (VERSION_2 / f"{name}.json").read_text()
    rows = pl.read_parquet(VERSION_2 / "rows.parquet").head(5)
    path = tmp_path / "model.json"
    for key_path in iter_key_paths(json.loads(text)):
        write_with_value(path, text, key_path, value)
        try:
            model = disc.load(path)
        except disc.FileError:
            continue
        assert value != "\ud800", f"a lone surrogate was accepted at {key_path}"
        compute_all_outputs(model, rows)


@pytest.mark.parametrize(
    "labels",
    [["a", "b", True], [0, 1, "c"], [False, True, 2], ["a", "a", "b"], [0, 1, 1.0], [0, 1, 10**40]],
    ids=str,
)
def test_load_rejects_labels_that_no_target_column_has(model_path, labels):
    replace_value(model_path, ("target", "labels"), labels)
    with pytest.raises(disc.FileError, match="is damaged"):
        disc.load(model_path)


def test_load_rejects_unsorted_cuts(frame, tmp_path):
    path = tmp_path / "model.json"
    disc.fit(frame, methods=disc.Fixed([1, 2]), columns="age").save(path)
    path.write_text(path.read_text().replace('"cuts": [1, 2]', '"cuts": [2, 1]'))
    with pytest.raises(disc.FileError, match="the cuts do not ascend"):
        disc.load(path)


def test_load_rejects_duplicate_group_keys(model_path):
    model_path.write_text(model_path.read_text().replace('"south"', '"north"'))
    with pytest.raises(disc.FileError, match="duplicate group keys"):
        disc.load(model_path)
