import multiprocessing
import tomllib
from concurrent.futures import ProcessPoolExecutor

from polars_disc.batch import fit_files


def test_fit_files_of_csv_in_spawn_pool_equals_serial_fit(frame, tmp_path):
    source = tmp_path / "in.csv"
    frame.write_csv(source)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert fit_files(source, "kind", executor=executor) == fit_files(source, "kind")


def test_cloudpickle_is_required_without_extras(pytestconfig):
    # Polars imports it to pickle a CSV scan. Dask installs it too, which would hide its absence.
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    assert any(requirement.startswith("cloudpickle") for requirement in project["dependencies"])
