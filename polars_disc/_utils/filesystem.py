"""Local paths, file permissions and atomic writes."""

import errno
import os
import re
import stat
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

from polars_disc.errors import FileError

_ACL_ATTRIBUTES = ("system.posix_acl_access", "system.posix_acl_default")


def to_local_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~` in a local path. Reject a URL, which would be read as a directory named `s3:`."""
    if re.match(r"[A-Za-z][\w+.-]+:[/\\]", os.fspath(path)):
        raise FileError(
            f"{os.fspath(path)!r} is a URL, and only local paths work here; for remote data, "
            "use a model on Polars' scan_parquet, and write with sink_parquet"
        )
    # Path.expanduser raises for a name such as ~$data.csv, which is not a home directory.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` the group, mode and POSIX ACLs of `source`, if that exists.

    If the group or an ACL cannot be copied, the mode is narrowed so that nobody gains access.
    """
    try:
        source_status = source.stat()
    except FileNotFoundError, NotADirectoryError:
        return
    mode = stat.S_IMODE(source_status.st_mode)
    source_acls = _read_acls(source)
    has_same_group = _set_group(destination, source_status.st_gid)
    if not has_same_group:
        # Members of either group now change class, so both classes get only what both had.
        shared_bits = mode & (mode >> 3) & stat.S_IRWXO
        mode = (mode & stat.S_IRWXU) | (shared_bits << 3) | shared_bits
    are_acls_set = _set_acls(destination, source_acls if has_same_group else {})
    if not are_acls_set or (source_acls and not has_same_group):
        # With an ACL, the group bits are its mask, and its entries may deny what others have.
        mode &= stat.S_IRWXU
    if stat.S_IMODE(destination.stat().st_mode) != mode:  # Some file systems reject any chmod.
        destination.chmod(mode)


def _set_group(path: Path, group_id: int) -> bool:
    """Try to set the group of `path`, and return whether it has that group."""
    if path.stat().st_gid != group_id:
        # EPERM if the user is not a member; EINVAL if a user namespace does not map the group.
        with suppress(OSError):
            os.chown(path, -1, group_id)
    return path.stat().st_gid == group_id


def _read_acls(path: Path) -> dict[str, bytes]:
    """Return the POSIX ACLs of `path` by extended attribute name. Only Linux exposes them."""
    if not hasattr(os, "getxattr"):
        return {}
    acls = {}
    for name in _ACL_ATTRIBUTES:
        try:
            acls[name] = os.getxattr(path, name)
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.ENOTSUP, errno.ENOSYS):
                raise
    return acls


def _set_acls(path: Path, acls: dict[str, bytes]) -> bool:
    """Replace the ACLs of `path`, including inherited ones, and return whether that succeeded."""
    try:
        for name in _read_acls(path).keys() - acls.keys():
            os.removexattr(path, name)
        for name, acl in acls.items():
            os.setxattr(path, name, acl)
    except OSError:
        return False
    return True


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` to `path` atomically, so that a failure leaves an existing file unchanged."""
    destination = to_local_path(path).resolve()
    temporary_path = destination.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Permissions are checked on opening, so they must be narrow from the start.
        opener = partial(os.open, mode=0o600 if destination.exists() else 0o666)
        with open(temporary_path, "x", encoding="utf-8", opener=opener) as file:
            copy_permissions(destination, temporary_path)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(destination)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)!r}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
