import datetime as dt
import gzip
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import polars_disc as disc
from polars_disc._cli import commands
from polars_disc.batch import CsvFormat, apply_files, augment_files, fit_files, scorecard_files

CLEAN = "zip,price,name,sold\n00123,1200.50,Zoë,no\n04500,30.25,Bob,no\n99999,4500.75,Al,yes\n"
CLEAN += "10001,NA,Al,yes\n20002,9000,Di,yes\n"
OPTIONS = {"methods": disc.CAIM()}


def write_input(tmp_path, text, encoding="utf-8"):
    (tmp_path / "in.csv").write_bytes(text.encode(encoding))
    return tmp_path / "in.csv"


def test_csv_output_keeps_original_cell_text(tmp_path):
    augment_files(write_input(tmp_path, CLEAN), tmp_path / "out.csv", "sold", **OPTIONS)
    added = ["zip_caim,price_caim", "0,0", "0,0", "1,1", "1,", "1,1"]
    expected = [",".join(pair) for pair in zip(CLEAN.splitlines(), added, strict=True)]
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == expected


def test_parquet_output_has_numbers_unless_conversion_loses_digit(tmp_path):
    augment_files(write_input(tmp_path, CLEAN), tmp_path / "out.parquet", "sold", **OPTIONS)
    result = pl.read_parquet(tmp_path / "out.parquet")
    assert result.row(0) == ("00123", 1200.5, "Zoë", "no", 0, 0)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_separator_detection_ignores_comma_in_every_line(tmp_path, separator):
    text = "name, first;price;sold\nLee, Zoe;12.5;no\nRay, Bob;30;no\nFox, Al;45;yes\n"
    source = write_input(tmp_path, text.replace(";", separator))
    augment_files(source, tmp_path / "out.parquet", "sold", **OPTIONS)
    assert pl.read_parquet(tmp_path / "out.parquet").row(0) == ("Lee, Zoe", 12.5, "no", 0)


SEMICOLONS = CLEAN.replace(",", ";")
EQUIVALENT_FILES = {
    "semicolons": (SEMICOLONS, {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "old mac": (CLEAN.replace("\n", "\r"), {}),
    "empty lines": ("\n" + CLEAN.replace("no\n", "no\n\n  \n") + "\n\n", {}),
    "single quotes": ("'" + CLEAN.replace(",", "','").replace("\n", "'\n'")[:-1], {}),
    "spaces": (CLEAN.replace(",", ", "), {}),
    "capitals": (CLEAN.replace("price,name,sold", "PRICE,NAME,Sold "), {}),
    "quoted": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], {}),
    "trailing separator": (CLEAN.replace("\n", ",\n"), {}),
    "title": ("Sales, 2024\n\n" + CLEAN, {"skip_rows": 2}),
    "decimal comma": (SEMICOLONS.replace(".", ","), {"decimal": ","}),
    "thousands": (SEMICOLONS.replace(".", ",").replace("1200", "1.200"), {"thousands": "."}),
    "spaced thousands": (CLEAN.replace("9000", "9\xa0000"), {"thousands": " "}),
    "another null": (CLEAN.replace("NA", "?"), {"null": ["?"]}),
    "cp1252": (CLEAN, {"encoding": "cp1252"}),
    "utf-16": (CLEAN, {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_augment_files_gives_same_result_for_each_dialect(tmp_path, name):
    text, csv_options = EQUIVALENT_FILES[name]
    source = write_input(tmp_path, text, csv_options.get("encoding", "utf-8"))
    options = {"csv": CsvFormat(**csv_options), "columns": "price", **OPTIONS}
    model = augment_files(source, tmp_path / "out.arrow", "sold", **options)
    assert model.cuts("price") == [2850.625]
    assert pl.read_ipc(tmp_path / "out.arrow")["price_caim"].to_list() == [0, 0, 1, None, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sales\n\nname,sold\nAl,no\nDi,yes\n", "if the header is line 3, pass skip_rows=2"),
        ("Where,Item,Item,Result\n" + CLEAN, "if the header is line 2, pass skip_rows=1"),
        ("Year,2024\nCity,Rome\nprice,sold\n1,no\n2,yes\n", "line 3, pass skip_rows=2"),
        ("price,,,sold\n1,,,no\nunknown,a,b,maybe\n2,,,yes\n3,,,no\n", "may not be the header"),
        ("price,sold\n#DIV/0!,no\n1,no\n2,yes\n", "'#DIV/0!', which is not a number"),
        ("price;sold\n26,800;no\n950;yes\n", "with decimal=',' or thousands=','"),
        ("price;tax;sold\n1,5;0.25;no\n2,5;0.5;yes\n", "holds '1,5'.*decimal=','"),
        ('price,sold\n"1,5",no\n"2,5",yes\n', "holds '1,5'.*decimal=','"),
        ("price,sold\n\u0662\u066b\u0666\u0667\u0661,no\n1,no\n2,yes\n", "only the digits 0 to 9"),
        (CLEAN.replace("Bob", r'"C:\\dir, x"'), r"ambiguous; pass escape='\\\\' .* escape=''"),
        (EQUIVALENT_FILES["another null"][0], r"'price' .* holds '\?'.*null='\?'"),
        (CLEAN.replace("30.25", "$30.25"), r"holds '\$30.25'.*text='price'"),
        ("price;sold\n1.200;no\n950;yes\n", "may mark decimals or thousands"),
        (CLEAN + ",14731.5,Total,\n", "'Total', in the last row, which looks like a total"),
        (CLEAN.replace("name", "price"), "names two columns 'price'"),
        (CLEAN.partition("\n")[2].replace("Zoë", "Al"), "add a header"),
        (CLEAN + "1,2,3,4,5\n", "row 7 .* has 5 fields, and the header 4: '1,2,3,4,5'"),
        (CLEAN + "30003,5", "has 2 fields, and the header 4: '30003,5'.*truncated"),
        (CLEAN + '30003,5,Al,"ye', "line 7 .*'30003,5,Al,.ye'.*truncated"),
        (CLEAN.replace("30.25,", ""), "has 3 fields, and the header 4: '04500,Bob,no'"),
        (CLEAN.replace("Bob,no", 'Bob,"no'), "a quote in line 3 .*close it"),
        (CLEAN + '30003,5,"Big" Al,yes', "a quote in line 7 .*pass quote=''"),
        (CLEAN.replace("Bob", '"Big" Bob'), "a quote in line 3 .*pass quote=''"),
        (CLEAN.replace("Bob", r'"5\" B"').replace("Di", r'"C:\D"'), "a quote in line 3"),
        (CLEAN.replace("30.25", "no"), "holds 'no', which is not a number; empty that cell"),
        (CLEAN.replace("1200.50", '"1,200.50"'), "pass thousands=',', or"),
        (CLEAN.replace("1200.50", '"1,200"'), "with decimal=',' or thousands=','"),
        ("x,sold\n1,1.5\n2,2.5\n3,?\n", r"'sold' .* holds '\?', which is not a number"),
        ("", "has no header"),
    ],
)
def test_fit_files_rejects_ambiguous_or_malformed_file(tmp_path, text, message):
    with pytest.raises(disc.FileError, match=message):
        fit_files(write_input(tmp_path, text), "sold")


@pytest.mark.parametrize(("text", "encoding"), [(CLEAN, "cp1252"), ("x,y\n1,2\n", "utf-16-le")])
def test_fit_files_rejects_non_utf8_file_by_default(tmp_path, text, encoding):
    with pytest.raises(disc.FileError, match="is not utf-8 text; pass its encoding"):
        fit_files(write_input(tmp_path, text, encoding), "sold")


def test_fit_files_infers_dtype_from_all_rows_of_all_files(tmp_path):
    (tmp_path / "a.csv").write_text("x\n" + "1\n" * 5000)
    (tmp_path / "b.csv").write_text("x\n" + "\n" * 5000 + "2.5\n")
    assert fit_files(tmp_path, methods=disc.KMeans(2)).cuts("x") == [1.75]


def test_fit_files_distinguishes_large_integers(tmp_path):
    source = write_input(tmp_path, f"x\n{2**70}\n{2**70 + 2}\n")
    assert fit_files(source, methods=disc.KMeans(2)).cuts("x") == [2**70 + 1]


def test_text_option_excludes_mostly_numeric_column(tmp_path):
    source = write_input(tmp_path, CLEAN.replace("04500", "SW1A"))
    model = fit_files(source, "sold", csv=CsvFormat(text=["zip"]), **OPTIONS)
    assert model.summary()["column"].to_list() == ["price"]


@pytest.mark.parametrize(
    ("values", "date_format", "cut"),
    [
        ("2024-01-02\n2024-01-04", None, dt.date(2024, 1, 3)),
        ("02/01/2024\n04/01/2024", "%d/%m/%Y", dt.date(2024, 1, 3)),
        ("2024-01-02T10:00:00\n2024-01-02 12:00:00", None, dt.datetime(2024, 1, 2, 11)),
        (
            "2024-01-02T10:00:00Z\n2024-01-02T13:00:00+01:00",
            None,
            dt.datetime(2024, 1, 2, 11, tzinfo=dt.UTC),
        ),
        ("10:00:00\n12:00:00", None, dt.time(11)),
        ("2024-01-02 10:00\n2024-01-02T12:00", None, dt.datetime(2024, 1, 2, 11)),
    ],
)
def test_fit_files_bins_named_temporal_column(tmp_path, values, date_format, cut):
    source = write_input(tmp_path, f"t\n{values}\n")
    csv_format = CsvFormat(date_format=date_format)
    model = fit_files(source, columns="t", methods=disc.KMeans(2), csv=csv_format)
    assert model.cuts("t") == [cut]
    apply_files(source, tmp_path / "out.csv", model, csv=csv_format)
    assert pl.read_csv(tmp_path / "out.csv")["t_kmeans"].to_list() == [0, 1]


def test_fit_files_requires_date_format_for_non_iso_dates(tmp_path):
    with pytest.raises(disc.FileError, match=r"holds '02/01/2024'.*date_format="):
        fit_files(write_input(tmp_path, "t\n02/01/2024\n04/01/2024\n"), columns="t")


def test_apply_files_parses_csv_in_trained_dtypes(tmp_path):
    train = pl.DataFrame({"g": ["01", "01", "1", "1"], "b": True, "x": [1, 3, 10, 30]})
    model = disc.fit(train, by=["g", "b"], methods=disc.KMeans(2))
    apply_files(write_input(tmp_path, "G,B,X\n01,TRUE,5\n1,true,5\n"), tmp_path / "out.csv", model)
    assert (tmp_path / "out.csv").read_text() == "G,B,X,x_kmeans\n01,TRUE,5,1\n1,true,5,0\n"


def test_fit_files_rejects_null_token_in_text_target(tmp_path):
    source = write_input(tmp_path, "x,y\n1,no\n2,NA\n3,yes\n")

    def fit_class_columns(**csv_options):
        table = fit_files(source, "y", csv=CsvFormat(**csv_options)).table()
        return [name for name in table.columns if name.startswith("share_")]

    with pytest.raises(disc.FileError, match="pass null='NA' if that means missing, or text='y'"):
        fit_class_columns()
    assert fit_class_columns(null="NA") == ["share_no", "share_yes"]
    assert fit_class_columns(text="y") == ["share_NA", "share_no", "share_yes"]
    write_input(tmp_path, "x,y\n1,FALSE\n2,NA\n3,TRUE\n")
    assert fit_class_columns() == ["share_false", "share_true"]


def test_augment_files_writes_unused_columns_as_text(tmp_path):
    source = write_input(tmp_path, "x,version,sku,note\n1,1.10,20E1,None\n9,1.1,1e400,NA\n")
    augment_files(source, tmp_path / "out.parquet", columns=["x", "sku"], methods=disc.KMeans(2))
    assert pl.read_parquet(tmp_path / "out.parquet").row(0) == (1, "1.10", "20E1", "None", 0)


@pytest.mark.parametrize(
    ("text", "csv_options", "cut"),
    [
        ("x,y,,\n1,a,,\n9,b,,\n", {}, 5),
        ("x\n1,5\n2,5\n", {"decimal": ","}, 2),
        ("x,street\n1,1 Elm St\n9,22 Oak Rd\n", {}, 5),
        ("x\n-99\n1\n9\n", {"null": -99}, 5),
        ("0,1\n1,2\n9,2\n", {}, 5),
        ("2020,2021\n1,2\n9,2\n", {"skip_rows": 0}, 5),
    ],
)
def test_fit_files_reads_unusual_but_unambiguous_file(tmp_path, text, csv_options, cut):
    model = fit_files(
        write_input(tmp_path, text), methods=disc.KMeans(2), csv=CsvFormat(**csv_options)
    )
    assert model.table()["upper"][0] == cut


def test_fit_files_rejects_integers_without_header(tmp_path):
    with pytest.raises(disc.FileError, match="holds values, not names"):
        fit_files(write_input(tmp_path, "0,100,200\n1,101,201\n"))


def test_augment_files_writes_specified_decimal_comma(tmp_path):
    source = write_input(tmp_path, "x;y\n0,5;a\n2,5;b\n")
    csv_format = CsvFormat(decimal=",")
    augment_files(
        source, tmp_path / "out.csv", methods=disc.KMeans(2), encode="center", csv=csv_format
    )
    assert (tmp_path / "out.csv").read_text() == "x;y;x_kmeans\n0,5;a;0,5\n2,5;b;2,5\n"


def convert_to_rows(source, **csv_options):
    """Return the rows of a CSV file as a job writes them to Parquet."""
    output = source.with_name("out.parquet")
    augment_files(source, output, columns="x", methods=disc.KMeans(2), csv=CsvFormat(**csv_options))
    return pl.read_parquet(output).drop("x_kmeans").rows()


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("spark.csv", '1,"5\\" nail"\n9,b\n2,"3\\" bolt"\n', ['5" nail', "b", '3" bolt']),
        ("late.csv", "1,a\n" * 500 + '9,"\\"b\\""\n', ["a"] * 500 + ['"b"']),
        ("paths.csv", '1,"C:\\"\n9,D:\\x\n', ["C:\\", "D:\\x"]),
        ("part-00000-c000.csv", '1,"C:\\\\dir, x"\n9,\\\\host\n', ["C:\\dir, x", "\\\\host"]),
        ("mixed.csv", '1,"5\\" nail"\n9,C:\\dir\n2,end\\\n', ['5" nail', "C:\\dir", "end\\"]),
        ("multiline.csv", '1,"a\n\\"b\\\\\n"\n9,""\n2,\n', ['a\n"b\\\n', "", None]),
        ("unc.csv", '1,"\\\\host\\dir, x"\n9,b\n', ["\\\\host\\dir, x", "b"]),
        ("json.csv", '1,"""a\\\\b"""\n9,b\n', ['"a\\\\b"', "b"]),
        ("inches.csv", '1,5" nail\n9,b\n2,3" bolt\n', ['5" nail', "b", '3" bolt']),
        ("apostrophes.csv", "1,'a'\n9,'b'\n", ["'a'", "'b'"]),
        ("commas.tsv", "1\ta,b,c\n9\td,e,f\n", ["a,b,c", "d,e,f"]),
        ("long.csv", f'1,"{"a" * 200_000}"\n9,""\n', ["a" * 200_000, ""]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_augment_files_preserves_quoted_and_escaped_cells(tmp_path, name, rows, expected):
    (tmp_path / name).write_text(("x\tt\n" if ".tsv" in name else "x,t\n") + rows)
    assert [text for _, text in convert_to_rows(tmp_path / name)] == expected


def test_empty_quote_option_reads_quotes_as_text(tmp_path):
    source = write_input(tmp_path, 'x,t\n1,"Big" Bob\n9,"\n')
    assert convert_to_rows(source, quote="") == [(1, '"Big" Bob'), (9, '"')]


@pytest.mark.parametrize("name", ["in.csv.gz", "IN.CSV.GZ"])
def test_augment_files_reads_compressed_file_in_other_encoding(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress("x,t\n1,Zoë\n9,€\n".encode("cp1252")))
    assert convert_to_rows(tmp_path / name, encoding="cp1252") == [(1, "Zoë"), (9, "€")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("12345678901234.567", "12345678901234.567"),
        ("1e-400", "1e-400"),
        ("0.30000000000000004", 0.1 + 0.2),
        ("1.000000000000000056e-01", 0.1),
    ],
)
def test_parquet_output_keeps_text_that_float64_would_round(tmp_path, cell, expected):
    assert convert_to_rows(write_input(tmp_path, f"x\n{cell}\n5\n"))[0] == (expected,)


@pytest.mark.parametrize("header", ["x,y,,", 'x,"a ""b""",c,d', ",x,y,z", "x,y,,z"])
def test_csv_output_keeps_original_header(tmp_path, header):
    source = write_input(tmp_path, f"{header}\n1,1,,\n9,9,,\n")
    augment_files(source, tmp_path / "out.csv", columns="x", methods=disc.KMeans(2))
    assert (tmp_path / "out.csv").read_text() == f"{header},x_kmeans\n1,1,,,0\n9,9,,,1\n"


def test_parquet_output_rejects_two_unnamed_columns(tmp_path):
    with pytest.raises(disc.FileError, match="several columns without a name"):
        convert_to_rows(write_input(tmp_path, "x,y,,\n1,a,,\n9,b,,\n"))


def test_augment_files_writes_but_does_not_count_empty_rows(tmp_path, caplog):
    options = {"weights": "w", "missing": "bin", "methods": disc.KMeans(2)}
    clean = fit_files(write_input(tmp_path, "x,w\n1,1\n9,2\n"), **options)
    source = write_input(tmp_path, "x,w\n1,1\n,\n9,2\n,\n")
    assert augment_files(source, tmp_path / "out.csv", **options) == clean
    assert (tmp_path / "out.csv").read_text() == "x,w,x_kmeans\n1,1,0\n,,2\n9,2,1\n,,2\n"
    assert "rows that have only separators were written" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["7590-VHVEG", "5575-GNVDE"],
        ["<=50K", ">50K"],
        ["12 kg", "30 kg"],
        [*map(str, range(20)), "A/5 21171", "PC 17599", "STON/O2 3101282", "PP 9549"],
    ],
    ids=lambda cells: cells[-1],
)
def test_fit_files_skips_and_logs_column_with_letters(tmp_path, caplog, cells):
    lines = [f"{cell},{index}\n" for index, cell in enumerate(cells)]
    source = write_input(tmp_path, "t,x\n" + "".join(lines))
    assert list(fit_files(source).schema) == ["x"]
    assert caplog.messages == ["columns not binned: 't'"]


@pytest.mark.parametrize("classes", [("<=50K", ">50K"), ("$5", "$9"), ("1", "2+"), ("5%", "9%")])
def test_fit_files_reads_formatted_numbers_in_target_as_classes(tmp_path, classes):
    table = fit_files(write_input(tmp_path, "x,y\n1,{}\n9,{}\n".format(*classes)), "y").table()
    assert {f"share_{label}" for label in classes} <= set(table.columns)


def test_augment_files_logs_and_preserves_id_wider_than_64_bits(tmp_path, caplog):
    source = write_input(tmp_path, f"id,x\n{10**21 + 1},1\n{9 * 10**21 + 1},9\n")
    augment_files(source, tmp_path / "out.parquet", methods=disc.KMeans(2))
    assert pl.read_parquet(tmp_path / "out.parquet").row(0) == (str(10**21 + 1), 1, 0)
    assert "column 'id' not binned: its values span more than 64 bits" in caplog.text


@pytest.mark.parametrize(
    ("trained_value", "cell"), [(1, "2.5"), (1, "007"), (1, "1e30"), (1.0, "12345678901234.567")]
)
def test_apply_files_rejects_number_that_trained_dtype_would_change(tmp_path, trained_value, cell):
    model = disc.fit(
        pl.DataFrame({"x": [trained_value, 9 * trained_value]}), methods=disc.KMeans(2)
    )
    source = write_input(tmp_path, f"x\n3\n{cell}\n")
    output = tmp_path / "out.parquet"
    with pytest.raises(disc.FileError, match=f"holds '{cell}', which .* would change.*text='x'"):
        apply_files(source, output, model)
    apply_files(source, output, model, csv=CsvFormat(text="x"))
    assert pl.read_parquet(output).rows() == [("3", 0), (cell, float(cell) > 5)]


@pytest.mark.parametrize(("name", "target"), [("telco.csv", "Churn"), ("hmeq.csv", "BAD")])
def test_augment_files_reads_public_dataset_without_csv_options(
    data_directory, tmp_path, name, target
):
    source = data_directory / "mixed" / name
    model = augment_files(source, tmp_path / "out.csv", target)
    typed_frame = pl.read_csv(source, null_values=" ", infer_schema_length=None)
    assert model == disc.fit(typed_frame, target)
    before = pl.read_csv(source, infer_schema=False)
    after = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert after.select(before.columns).equals(before)


def test_jobs_read_and_validate_file_of_many_blocks(frame, tmp_path, monkeypatch):
    monkeypatch.setattr("polars_disc._io.csv_file._BLOCK_BYTES", 1000)
    source = write_input(tmp_path, frame.write_csv())
    model = augment_files(source, tmp_path / "out.parquet", "kind", by="region")
    assert model == disc.fit(frame, "kind", by="region")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(model.transform(frame))
    with pytest.raises(disc.FileError, match=r"'age' .* holds '\?'"):
        fit_files(write_input(tmp_path, frame.write_csv() + "1,?,1,north,a\n"), "kind")
    with pytest.raises(disc.FileError, match="a row is longer than"):
        fit_files(write_input(tmp_path, frame.write_csv() + f"1,1,1,{'n' * 3000},a\n"), "kind")


def test_fit_files_rejects_total_label_in_unbinned_column(tmp_path):
    with pytest.raises(disc.FileError, match="looks like a total"):
        fit_files(write_input(tmp_path, CLEAN + ",14731.5,Total,\n"), columns="price")


def test_fit_files_suggests_name_for_misspelled_column(tmp_path):
    with pytest.raises(disc.ColumnError, match="did you mean 'price'"):
        fit_files(write_input(tmp_path, CLEAN), columns="prize")


@pytest.mark.parametrize(
    ("text", "detected"),
    [
        ("Sales, 2024\n\n" + CLEAN, "the header in line 3"),
        ("Sales,,,\n,,,\n" + CLEAN, "the header in line 3"),
        ("Report;Sales\nYear;2024\n\n" + SEMICOLONS, "the header in line 4"),
        ("# exported today\n" + CLEAN.replace(",", "\t"), "the header in line 2"),
        ("sep=;\r\n" + SEMICOLONS, "the header in line 2"),
        ("\ufeffsep=:\n" + CLEAN.replace(",", ":"), "the header in line 2"),
        (CLEAN.replace(",", " "), "spaces as separators"),
        (CLEAN.replace(",", " ").replace("Al", '"Al, Jr."'), "spaces as separators"),
        (SEMICOLONS.replace(".", ","), "a decimal comma"),
        (SEMICOLONS.replace(".", ",").replace("30,25", "30,250"), "a decimal comma"),
        ("Sales\n" + SEMICOLONS.replace(".", ","), "the header in line 2 and a decimal comma"),
    ],
)
def test_fit_files_detects_unambiguous_format_and_logs_it(tmp_path, caplog, text, detected):
    options = {"columns": "price", **OPTIONS}
    expected = fit_files(write_input(tmp_path, CLEAN), "sold", **options)
    source = write_input(tmp_path, text)
    assert fit_files(source, "sold", **options) == expected
    assert caplog.messages == [f"detected {detected} in {str(source)!r}"]


def test_augment_files_writes_detected_decimal_comma(tmp_path):
    source = write_input(tmp_path, "x;y\n0,5;a\n2,5;b\n")
    augment_files(source, tmp_path / "out.csv", methods=disc.KMeans(2), encode="center")
    assert (tmp_path / "out.csv").read_text() == "x;y;x_kmeans\n0,5;a;0,5\n2,5;b;2,5\n"


def test_fit_files_does_not_split_single_column_at_spaces(tmp_path):
    source = write_input(tmp_path, "full name\nAl Fox\nDi Lee\n")
    assert list(fit_files(source, methods=disc.FrequentLevels()).schema) == ["full name"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("\u22121.5", -1.5), ("15e\u22121", 1.5), ("\uff12\uff0e\uff16\uff17\uff11", 2.671)],
)
def test_augment_files_reads_unicode_minus_and_full_width_digits(tmp_path, cell, expected):
    assert convert_to_rows(write_input(tmp_path, f"x\n{cell}\n5\n")) == [(expected,), (5,)]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["-99", "-99.0", "-9.9e1", "\u221299"], {"null": "-99"}),
        (["-99", "?"], {"null": ["?", "-99.00"]}),
        (["-99,5", "-99,50"], {"null": "-99.5", "decimal": ","}),
        (["-99,5", "-99,50"], {"null": "-99,5"}),
        (["9,999", "9999.0"], {"null": 9999, "thousands": ","}),
        (["1e30", "1.0E+30"], {"null": "1e30"}),
    ],
)
def test_fit_files_matches_null_code_by_value(tmp_path, cells, options):
    source = write_input(tmp_path, "x;y\n" + "".join(f"{cell};a\n" for cell in [*cells, "1", "3"]))
    model = fit_files(source, methods=disc.EqualWidth(2), csv=CsvFormat(**options))
    assert model.cuts("x") == [2]


def test_null_code_does_not_match_neighboring_large_integer(tmp_path):
    source = write_input(tmp_path, f"x\n{2**60}\n{2**60 + 1}\n{2**60 + 2}\n")
    assert convert_to_rows(source, null=["?", 2**60]) == [(None,), (2**60 + 1,), (2**60 + 2,)]


def write_booleans(path, true, false):
    rows = [f"{true},1"] * 70 + [f"{true},0"] * 30 + [f"{false},1"] * 20 + [f"{false},0"] * 80
    path.write_text("\n".join(["flag,bad", *rows, ""]))
    return path


@pytest.mark.parametrize("columns", [None, ["flag"]])
def test_scorecard_files_reads_booleans_in_any_letter_case(tmp_path, columns):
    source = write_booleans(tmp_path / "lower.csv", "true", "false")
    scorecard = scorecard_files(source, "bad", columns=columns)
    frame = pl.read_csv(source)
    expected = disc.scorecard(frame, "bad").transform(frame)["score"].to_list()
    assert len(set(expected)) == 2
    assert scorecard.transform(frame)["score"].to_list() == expected
    apply_files(
        write_booleans(tmp_path / "upper.csv", "TRUE", "FALSE"), tmp_path / "out.csv", scorecard
    )
    assert pl.read_csv(tmp_path / "out.csv")["score"].to_list() == expected


def test_apply_files_keeps_text_levels_of_scorecard_trained_on_text(tmp_path):
    """Earlier releases stored the Booleans of a CSV file as text levels."""
    source = write_booleans(tmp_path / "in.csv", "True", "False")
    frame = pl.read_csv(source, schema_overrides={"flag": pl.String})
    scorecard = disc.scorecard(frame, "bad")
    apply_files(source, tmp_path / "out.csv", scorecard)
    expected = scorecard.transform(frame)["score"].to_list()
    assert pl.read_csv(tmp_path / "out.csv")["score"].to_list() == expected


@pytest.mark.parametrize("cell", ["maybe", "1"])
def test_apply_files_names_non_boolean_cell(tmp_path, cell):
    scorecard = scorecard_files(write_booleans(tmp_path / "train.csv", "true", "false"), "bad")
    with pytest.raises(disc.FileError, match=f"holds '{cell}', which is not true or false"):
        apply_files(
            write_booleans(tmp_path / "new.csv", "true", cell), tmp_path / "out.csv", scorecard
        )


def test_text_hint_describes_what_scorecard_does(tmp_path):
    source = write_booleans(tmp_path / "in.csv", "19.5%", "0.5%")
    with pytest.raises(disc.FileError, match=r"text='flag' .* a scorecard bins as a category"):
        scorecard_files(source, "bad")
    scorecard = scorecard_files(source, "bad", csv=CsvFormat(text="flag"))
    assert sorted(scorecard.bins.levels("flag")) == [["0.5%"], ["19.5%"]]


@pytest.mark.parametrize(("escape", "expected"), [("\\", r"C:\dir, x"), ("", r"C:\\dir, x")])
def test_escape_flag_resolves_doubled_backslashes(tmp_path, capsys, escape, expected):
    source = write_input(tmp_path, 'x,t\n1,"C:\\\\dir, x"\n9,b\n')
    arguments = ["augment", str(source), str(tmp_path / "out.parquet")]
    assert commands.main(arguments) != 0
    assert f"--escape '{escape}'" in capsys.readouterr().err
    assert commands.main([*arguments, "--escape", escape]) == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["t"].to_list() == [expected, "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_quoted_crlf_is_unchanged_at_every_block_offset(tmp_path, monkeypatch, encoding):
    # Rows have 11 bytes and blocks 64, so a block ends at every offset within a row.
    monkeypatch.setattr("polars_disc._io.csv_file._BLOCK_BYTES", 64)
    source = write_input(tmp_path, "x,t\r\n" + '1,"ab\r\nc"\r\n9,"ab\r\nc"\r\n' * 50, encoding)
    assert convert_to_rows(source, encoding=encoding) == [(1, "ab\r\nc"), (9, "ab\r\nc")] * 50


def test_fit_files_numbers_short_row_after_multiline_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("polars_disc._io.csv_file._BLOCK_BYTES", 64)
    source = write_input(tmp_path, "x,t\n" + '1,"a\nb"\n' * 50 + "9\n")
    with pytest.raises(disc.FileError, match=r"row 52 .* has 1 fields"):
        fit_files(source)


def test_fit_files_leaves_csv_field_size_limit_unchanged(tmp_path):
    source = write_input(tmp_path, f'x,t\n1,"{"a" * 200_000}\n"\n9,b\n')
    program = (
        "import csv, sys; csv.field_size_limit(1000); from polars_disc.batch import fit_files; "
        "fit_files(sys.argv[1]); print(csv.field_size_limit())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, source], text=True) == "1000\n"


@pytest.mark.parametrize("name", ["book.xlsx", "BOOK.XLS", "book.ods", "book.csv"])
def test_fit_files_advises_exporting_workbook(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(disc.FileError, match=r"export .*as CSV"):
        fit_files(tmp_path / name)


def test_fit_files_rejects_invalid_utf8_after_sampled_lines(tmp_path):
    # Without quoting, PyArrow is the first to read the end of the file.
    source = write_input(tmp_path, "x,t\n" + "1,a\n" * 50_000 + "9,Zoë\n", "cp1252")
    with pytest.raises(disc.FileError, match="is not utf-8 text; pass its encoding"):
        fit_files(source, csv=CsvFormat(quote=""))


def test_csv_output_keeps_header_named_like_generated_name(tmp_path):
    source = write_input(tmp_path, "x,,,__unnamed_1\n1,a,b,c\n9,d,e,f\n")
    augment_files(source, tmp_path / "out.csv", methods=disc.KMeans(2))
    expected = "x,,,__unnamed_1,x_kmeans\n1,a,b,c,0\n9,d,e,f,1\n"
    assert (tmp_path / "out.csv").read_text() == expected
