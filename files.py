"""Files that a running service reads: writing one all at once, and telling that it has changed.

Root often trains for a service that runs as another user. What root writes into that user's
folder therefore belongs to that user, and no mode depends on the umask.
"""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from .errors import MailsiftError

Stamp = tuple[int, ...] | None


def stamp(path: Path) -> Stamp:
    """A value that changes with the file's content or access rights. None if it is absent."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_writable(path: Path) -> None:
    """Fail now, rather than after long work, if `write_atomically` would."""
    target = _target(path)
    if target.exists() and not target.is_file():
        raise MailsiftError(f"cannot write {path}: it is not a regular file")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise MailsiftError(f"cannot write {path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise MailsiftError(f"cannot write {path}: no permission to write in {folder}")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file. A reader, or a crash, finds the old content or the new."""
    check_writable(path)
    target = _target(path)
    try:
        make_folder(target.parent)
        descriptor, temporary = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                _set_access(descriptor, target)
                os.fsync(descriptor)
            os.replace(temporary, target)
        except BaseException:
            os.unlink(temporary)
            raise
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise MailsiftError(f"cannot write {path}: {error.strerror}") from None


def make_folder(folder: Path) -> None:
    """Create the folder and its parents, so that the owner of the place above can use them."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    try:
        folder.mkdir()
    except FileExistsError:
        if folder.is_dir():
            return  # another process was quicker, and may have made it private since
        raise
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        above = folder.parent.stat()
        if os.geteuid() == 0:
            os.fchown(descriptor, above.st_uid, above.st_gid)
        os.fchmod(descriptor, 0o755 | above.st_mode & stat.S_ISGID)
    finally:
        os.close(descriptor)


def _target(path: Path) -> Path:
    """Follow an admin's link, but not one by which another user would aim our write."""
    path = path.absolute()
    for _ in range(40):  # the kernel's own limit on links
        if not path.is_symlink() or path.lstat().st_uid not in (0, os.geteuid()):
            break
        path = path.parent / path.readlink()
    return path


def _set_access(descriptor: int, target: Path) -> None:
    folder = target.parent.stat()
    if os.geteuid() == 0 and folder.st_uid != 0:
        os.fchown(descriptor, folder.st_uid, folder.st_gid)
        os.fchmod(descriptor, 0o640)
    elif target.is_file() and not target.is_symlink():
        old = target.stat()
        with contextlib.suppress(PermissionError):  # only root can give a file away
            os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    elif os.geteuid() == 0:
        # We cannot know which service will read it; the folder's mode decides who gets this far.
        os.fchmod(descriptor, 0o644)
    else:
        # A model or a report tells of the user's mail. A set-group-ID folder is for sharing.
        os.fchmod(descriptor, 0o640 if folder.st_mode & stat.S_ISGID else 0o600)
