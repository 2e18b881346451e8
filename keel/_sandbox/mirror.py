"""The view where namespaces are refused: a scratch tree of links to the real files, with Landlock to guard those."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Sequence

from keel._run import real_paths
from keel._sandbox import files, landlock, linux
from keel._sandbox.seccomp import Condition, Rule, fail_with, has_any
from keel._sandbox.view import DEVICES, View, names_a_folder, temporary_folder

_SHARED_MEMORY = "/dev/shm"

# What the working folder may cost at the start.
_MOST_ENTRIES = 400
_MOST_COPIED_BYTES = 8 << 20

# These change a file through a descriptor that was opened for reading.
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR, _ANY_OF_BTRFS = 0x40086602, 0x401C5820, 0x9400


class Mirror(View):
    """A folder starts as one link. It becomes a folder of links when the program is about to change something in it,
    and a file's link becomes a copy in the same way. A path that does not lead through the tree stays read-only.

    Nothing can divert /dev/shm, which multiprocessing needs. There the program may make new names and no more.
    """

    def __init__(self, scratch: str, writable: Sequence[str], words: Sequence[str], *, network: bool) -> None:
        landlock.version()
        super().__init__(scratch, writable, words, network=network)
        self.needs_the_broker = True
        self._shared: set[str] = set()
        self._copies_left = 0
        self._temporary = temporary_folder()
        self._fill(self.root, "/")
        self._mirror_the_working_folder()
        for folder in self._outputs:
            self._open_up(folder)
        # Python looks for modules beside its script's real path.
        for script in [os.path.realpath(word) for word in words if word.endswith(".py") and os.path.isfile(word)][:2]:
            self._open_up(os.path.dirname(script))
            if self._stands_in(self.root + script):
                files.replace_with_copy(self.root + script, script)

    def enter(self) -> None:
        os.chdir(self.root + self._cwd)
        roots = (self._cwd, os.path.expanduser("~"), self._temporary)
        for name, value in os.environ.items():
            is_a_path = value.startswith("/") and os.pathsep not in value and not name.startswith("_KEEL_")
            if is_a_path and (names_a_folder(name, value) or files.is_under_any(value, roots)):
                os.environ[name] = self.translate(value)
        # A socket's path has room for 108 bytes, so this one is short.
        os.symlink(self.root + self._temporary, temporary := os.path.join(self.scratch, "tmp"))
        os.environ.update(TMPDIR=temporary, PWD=os.getcwd(), HOME=self.root + os.path.realpath(roots[1]))
        os.environ[real_paths.VARIABLE] = self.root
        tempfile.tempdir = None
        devices = [f"/dev/{name}" for name in (*DEVICES, "ptmx", "pts")]
        linux.drop_privileges()
        landlock.write_only_under([self.scratch, *self.writable, _SHARED_MEMORY, *devices, *_given_outputs()])

    def rules(self) -> list[Rule]:
        changing = Condition(1, _FS_IOC_SETFLAGS), Condition(1, _FS_IOC_FSSETXATTR), Condition(1, _ANY_OF_BTRFS, 0xFF00)
        return [
            *(Rule("ioctl", fail_with(errno.EOPNOTSUPP), condition) for condition in changing),
            Rule("open", condition=has_any(1, os.O_DIRECTORY)),
            Rule("openat", condition=has_any(2, os.O_DIRECTORY)),
        ]

    def translate(self, word: str) -> str:
        def into_the_view(found: re.Match[str]) -> str:
            is_stored = os.path.lexists(found[1]) and found[1] not in real_paths.NOT_STORAGE
            return self.root * (is_stored and not files.is_under(found[0], sys.prefix)) + found[0]

        return re.sub(r"(?<![^\s='\",>])(/[^/\s'\",;]+)[^\s'\",;]*", into_the_view, word)

    def permits(self, location: str) -> bool:
        if files.is_under_any(location, (self.scratch, *self.writable)):
            return True
        if top := files.way_down(_SHARED_MEMORY, location)[:1]:
            self._shared.update(path for path in top if not os.path.lexists(path))
            return top[0] in self._shared
        return False

    def make_writable(self, location: str, *, with_content: bool) -> None:
        if self._stands_in(location) and os.access(location, os.W_OK):
            files.replace_with_copy(location, os.readlink(location), with_content=with_content)
        elif self._stands_in(location):
            raise PermissionError(errno.EACCES, location)

    def make_listable(self, location: str) -> None:
        """A walk does not follow links. Python lists the working folder at every start, so that one stays cheap."""
        path = self.real_path(location)
        if path is not None and not files.is_under(self._cwd, path):
            for entry in files.paths_in(location, ()):
                self._make_enterable(entry)

    def clean_up(self) -> None:
        for path in self._shared:
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if files.is_real_folder(path) else os.unlink(path)

    def _make_enterable(self, location: str) -> None:
        if (target := self._target_of(location)) and os.path.isdir(target):
            folder = tempfile.mkdtemp(dir=self.scratch)
            self._fill(folder, target)
            os.chmod(folder, os.stat(target).st_mode | stat.S_IRWXU)
            linux.call("renameat2", linux.AT_FDCWD, folder, linux.AT_FDCWD, location, linux.RENAME_EXCHANGE)
            os.unlink(folder)

    def _stands_in(self, link: str) -> bool:
        return self._target_of(link) is not None and os.path.isfile(link)

    def _target_of(self, link: str) -> str | None:
        """Returns None unless the path is a link in the tree that leads to something which must not change."""
        if not files.is_under(link, self.root) or not os.path.islink(link):
            return None
        target = os.readlink(link)
        is_direct = files.is_under_any(target, (self.scratch, *self.writable, "/proc", "/sys"))
        return target if target.startswith("/") and not is_direct else None

    def _open_up(self, folder: str) -> None:
        for step in files.way_down("/", folder):
            self._make_enterable(self.root + step)

    def _mirror_the_working_folder(self) -> None:
        """Small trees are mirrored whole and small files copied, so that their real paths stay in the view."""
        self._open_up(os.path.dirname(self._cwd))
        self._copies_left = _MOST_COPIED_BYTES
        self._open_up(self._cwd)
        entries_left = _MOST_ENTRIES
        visible = [path for path in files.paths_in(self._cwd, ()) if not os.path.basename(path).startswith(".")]
        for top in filter(files.is_real_folder, sorted(visible)[:_MOST_ENTRIES]):
            folders, count = _folders_under(top, min(entries_left, _MOST_ENTRIES // 2))
            entries_left -= count
            for folder in folders:
                self._make_enterable(self.root + folder)
        self._copies_left = 0

    def _fill(self, copy: str, folder: str) -> None:
        for path in files.paths_in(folder, self._landmarks):
            entry = os.path.join(copy, os.path.basename(path))
            with contextlib.suppress(FileNotFoundError):
                if os.path.islink(path):
                    target = os.readlink(path)
                    os.symlink(self.root + target if target.startswith("/") else target, entry)
                elif self._takes_a_copy(path):
                    files.copy_file(path, entry)
                elif path != self.scratch:
                    os.symlink(path, entry)

    def _takes_a_copy(self, path: str) -> bool:
        if self._copies_left <= 0 or not os.path.isfile(path) or os.path.getsize(path) > files.SMALL_FILE:
            return False
        self._copies_left -= os.path.getsize(path) + _MOST_COPIED_BYTES // _MOST_ENTRIES
        return os.access(path, os.R_OK)


def _folders_under(top: str, most_entries: int) -> tuple[list[str], int]:
    """Returns the folders and the number of their entries, or no folders if that number is too large."""
    folders, count = [top], 0
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (count := count + 1) > most_entries:
                    return [], 0
                folders += [entry.path] * entry.is_dir(follow_symlinks=False)
    return folders, count


def _given_outputs() -> list[str]:
    """The files that the user has opened for the run, as with `> log`. It may open them again as /dev/stdout."""
    outputs = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            is_written = fcntl.fcntl(int(name), fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            outputs += [os.readlink(f"/proc/self/fd/{name}")] * is_written
    return [path for path in outputs if path.startswith("/")]
