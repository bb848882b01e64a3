"""Replacing an output gives nobody more access than before."""

import errno
import os
import stat
import struct
from unittest.mock import patch

import polars as pl
import pytest

import polars_disc as disc
from polars_disc._io.staging import stage_output
from polars_disc.batch import apply_files

ROWS = pl.DataFrame({"x": [1, 9]})
MODEL = disc.fit(ROWS, methods=disc.KMeans(2))
ACCESS_ACL = "system.posix_acl_access"
DEFAULT_ACL = "system.posix_acl_default"


def set_acl(path, attribute):
    """Set user::rwx, user:12345:r-x, group::---, mask::r-x, other::---, and return the bytes."""
    no_id = 2**32 - 1
    entries = [(1, 7, no_id), (2, 5, 12345), (4, 0, no_id), (16, 5, no_id), (32, 0, no_id)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, attribute, acl)
    except AttributeError, OSError:
        pytest.skip("the file system has no POSIX ACLs")
    return acl


def set_other_group(path):
    candidates = {*os.getgroups(), *([12345] if os.geteuid() == 0 else [])}
    for group_id in candidates - {path.stat().st_gid}:
        os.chown(path, -1, group_id)
        return group_id
    pytest.skip("the user has only one group")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(params=["model.json", "out.parquet"])
def output(request, tmp_path):
    ROWS.write_parquet(tmp_path / "in.parquet")
    (tmp_path / request.param).touch()
    return tmp_path / request.param


def replace_output(output):
    if output.suffix == ".json":
        MODEL.save(output)
    else:
        apply_files(output.with_name("in.parquet"), output, MODEL, overwrite=True)


def test_replaced_file_keeps_acl(output):
    acl = set_acl(output, ACCESS_ACL)
    replace_output(output)
    assert os.getxattr(output, ACCESS_ACL) == acl


def test_replaced_directory_keeps_access_and_default_acls(tmp_path):
    ROWS.write_parquet(tmp_path / "in.parquet")
    output = tmp_path / "out"
    output.mkdir()
    acls = {attribute: set_acl(output, attribute) for attribute in (ACCESS_ACL, DEFAULT_ACL)}
    replace_output(output)
    assert {attribute: os.getxattr(output, attribute) for attribute in acls} == acls


def test_replaced_file_does_not_inherit_default_acl(output):
    output.chmod(0o640)
    set_acl(output.parent, DEFAULT_ACL)
    replace_output(output)
    assert ACCESS_ACL not in os.listxattr(output)
    assert get_mode(output) == 0o640


def test_replaced_file_is_private_if_acl_cannot_be_set(output):
    set_acl(output, ACCESS_ACL)
    with patch("os.setxattr", side_effect=OSError(errno.EINVAL, "Invalid argument")):
        replace_output(output)
    assert get_mode(output) == 0o700


def test_replaced_file_keeps_group(output):
    group_id = set_other_group(output)
    output.chmod(0o640)
    replace_output(output)
    assert output.stat().st_gid == group_id
    assert get_mode(output) == 0o640


@pytest.mark.parametrize("error_number", [errno.EINVAL, errno.EPERM])
@pytest.mark.parametrize(("mode", "expected"), [(0o640, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_replaced_file_has_narrower_mode_if_chown_fails(output, error_number, mode, expected):
    set_other_group(output)
    output.chmod(mode)
    with patch("os.chown", side_effect=OSError(error_number, os.strerror(error_number))):
        replace_output(output)
    assert output.stat().st_size > 0
    assert get_mode(output) == expected


def test_staging_directory_is_private_when_output_exists(tmp_path):
    output = tmp_path / "out.parquet"
    output.touch(0o640)
    with stage_output(output, overwrite=True) as (result, staging_directory):
        result.touch()
        assert get_mode(staging_directory) == 0o700
