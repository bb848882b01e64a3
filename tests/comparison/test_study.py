import polars as pl
import pytest
from click.testing import CliRunner

from benches.study import score_cache
from benches.study.__main__ import main
from benches.study.significance import apply_holm_correction, compute_wilcoxon_p_value


@pytest.mark.parametrize(
    ("study", "expected_text"),
    [("paper", "| cacc_only"), ("augmenter", "| splines"), ("boosting", "| held out")],
)
def test_study_skips_duplicate_data_and_resumes_from_cache(
    frame, tmp_path, monkeypatch, study, expected_text
):
    monkeypatch.setattr("benches.study.configurations.TREE_COUNT", 2)
    frame = frame.with_columns(pl.nth(-1) == pl.nth(-1).first())
    frame.write_parquet(tmp_path / "first.parquet")
    copy = frame.reverse().rename(str.upper).cast({"AGE": pl.Float64})
    copy.write_parquet(tmp_path / "second.parquet")
    arguments = [study, f"--data={tmp_path}", f"--cache={tmp_path / 'cache'}"]
    arguments += ["--rows=40", "--folds=2"]

    def run_study():
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output

    output = run_study()
    assert output.startswith("1 data sets")
    assert expected_text in output
    monkeypatch.delattr(score_cache, "FoldEvaluator")
    assert run_study() == output


def test_significance_tests_match_exact_p_values():
    assert compute_wilcoxon_p_value([1, 2, 3, 4, 5, 0]) == pytest.approx(2 / 2**5)
    assert compute_wilcoxon_p_value([0, 0]) == 1
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
