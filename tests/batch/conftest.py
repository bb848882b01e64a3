import pytest


@pytest.fixture
def input_directory(frame, tmp_path):
    """The frame as six Parquet files, in hive partitions by region."""
    directory = tmp_path / "in"
    for (region,), rows in frame.partition_by("region", as_dict=True, include_key=False).items():
        partition_directory = directory / f"region={region}"
        partition_directory.mkdir(parents=True)
        for index, chunk in enumerate(rows.iter_slices(len(rows) // 3 + 1)):
            chunk.write_parquet(partition_directory / f"part-{index}.parquet")
    (directory / "_SUCCESS").touch()
    return directory
