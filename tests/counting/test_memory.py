import psutil
import pytest

from polars_disc._counting import memory

V1_UNLIMITED = 2**63 - 4096


@pytest.mark.parametrize(
    ("cgroups", "limit_files", "expected"),
    [
        ("0::/", {"memory.max": 2**29}, 2**29),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/jobs/a:b", {"jobs/a:b/memory.max": 2**28, "jobs/memory.max": 2**29}, 2**28),
        ("0::/jobs/a", {"jobs/a/memory.max": "max", "jobs/memory.max": 2**29}, 2**29),
        ("0::/jobs/a", {"jobs/b/memory.max": 2**28}, None),
        ("4:memory:/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, None),
        ("5:cpu:/b\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": 2**28}, 2**28),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": 2**29}, 2**29),
        (None, {}, None),
    ],
)
def test_get_memory_limit_returns_minimum_of_enclosing_cgroups(
    tmp_path, monkeypatch, cgroups, limit_files, expected
):
    if cgroups is not None:
        (tmp_path / "cgroup").write_text(f"{cgroups}\n")
    for name, limit in limit_files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_MOUNT", tmp_path)
    assert memory.get_memory_limit() == (expected or psutil.virtual_memory().total)
