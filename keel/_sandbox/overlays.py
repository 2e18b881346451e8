"""The view where namespaces are allowed: every tree is under an overlay, and the program's root is their assembly."""

import collections
import contextlib
import itertools
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from keel._sandbox import files, linux, mounts, namespaces
from keel._sandbox.view import DEVICES, View

# An overlay of one of these would trigger its mounts, or show nothing.
_NOT_STORAGE = ("autofs", "binfmt_misc", "cgroup", "cgroup2", "devpts", "mqueue", "nsfs", "proc", "rpc_pipefs", "sysfs")
_MOST_OVERLAYS_IN_A_FOLDER = 64
_MOST_PREPARED_FOLDERS = 500
_OVERFLOW_ID = 65534  # How a user namespace shows the ids that it does not map.


class Overlays(View):
    """Only root may put an overlay on a tree that has mounts below it. For anyone else such a folder is rebuilt from
    its entries. Nor can the kernel then copy up what belongs to an id that is not mapped, so this class does.
    """

    def __init__(self, scratch: str, writable: Sequence[str], words: Sequence[str], *, network: bool) -> None:
        super().__init__(scratch, writable, words, network=network)
        self.needs_the_broker = False
        self.has_own_network = not network
        self._programs_root = self.root
        self._mounts = mounts.table()
        self._uppers: dict[str, str] = {}
        """This maps each real folder to its overlay's upper layer."""
        self._serial = itertools.count()
        self._ids = os.geteuid(), os.getegid()
        is_privileged = namespaces.unshare(network_too=not network)
        # With `volatile`, nothing waits for the disk.
        self._options = "volatile,redirect_dir=on,metacopy=on" if is_privileged else "volatile,userxattr"
        self._memory = self._make_folder(scratch)
        mounts.new("tmpfs", self._memory)
        self._layers = scratch if self._can_hold_layers(scratch) else self._memory

        mounts.bind(self.root, self.root)
        self._cover("/")
        if os.path.isdir(self.root + scratch):
            mounts.new("tmpfs", self.root + scratch)
        for folder in writable:
            if files.is_under(folder, scratch):
                os.makedirs(self.root + folder)
            mounts.bind(folder, self.root + folder)
        if network:
            self._show_sockets()
        else:
            self._name_the_loopback()
        if os.access(self._cwd, os.W_OK) and os.statvfs(self.root + self._cwd).f_flag & os.ST_RDONLY:
            raise OSError(f"the file system of {self._cwd} cannot be under an overlay")

    def enter(self) -> None:
        os.chroot(self.root)
        os.chdir(self._cwd)
        linux.drop_privileges()

    def permits(self, location: str) -> bool:
        return True

    def make_writable(self, location: str, *, with_content: bool) -> None:
        if self._needs_a_copy(location) and os.path.isfile(location) and os.access(location, os.W_OK):
            files.replace_with_copy(location, location, with_content=with_content)

    def _make_enterable(self, location: str) -> None:
        if self._needs_a_copy(location) and files.is_real_folder(location):
            self._overlay(location.removeprefix(self.root))

    def _needs_a_copy(self, location: str) -> bool:
        path = self.real_path(location)
        if path is None or not self._is_foreign(path) or files.is_under_any(path, self.writable):
            return False
        cover = max((folder for folder in self._uppers if files.is_under(path, folder)), key=len, default=None)
        return cover is not None and not os.path.lexists(f"{self._uppers[cover]}/{os.path.relpath(path, cover)}")

    def _is_foreign(self, path: str) -> bool:
        try:
            status = os.lstat(path)
            if "userxattr" not in self._options or _OVERFLOW_ID not in (status.st_uid, status.st_gid):
                return False
            if (status.st_uid, status.st_gid) != self._ids:
                return True
            # The user is `nobody`. Only a file's owner may ask for this flag.
            os.close(os.open(path, os.O_RDONLY | os.O_NOATIME | os.O_NONBLOCK | os.O_NOFOLLOW))
        except OSError as error:
            return isinstance(error, PermissionError) and os.path.lexists(path)
        return False

    def _cover(self, path: str, *, may_overlay: bool = True) -> None:
        """The mount point must already exist."""
        below = [point for point in self._mounts if point != path and files.is_under(point, path)]
        kind = self._mounts.get(path)
        if path == "/dev":
            self._make_devices()
        elif path == "/proc":
            mounts.bind(path, self.root + path)
            for settings in filter(os.path.exists, ("/proc/sys", "/proc/sysrq-trigger")):
                self._bind_read_only(settings)
        elif kind in _NOT_STORAGE and kind != "autofs":
            self._bind_read_only(path)
        elif kind != "autofs" and not os.path.isdir(path):
            self._show_file(path)
        elif kind != "autofs" and may_overlay and self._overlay(path):
            for point in below:
                if not files.is_under_any(os.path.dirname(point), below) and os.path.lexists(self.root + point):
                    self._cover(point)
        elif below or kind == "autofs":
            self._rebuild(path)
        else:
            self._bind_read_only(path)

    def _rebuild(self, folder: str) -> None:
        if folder != "/":
            mounts.bind(self._make_folder(self._layers), self.root + folder)
        if self._mounts.get(folder) == "autofs":  # What is not mounted yet would be writable once it is.
            paths = [point for point in self._mounts if os.path.dirname(point) == folder]
        else:
            paths = files.paths_in(folder, [*self._mounts, *self._landmarks])
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self._rebuild_entry(path, is_crowded=len(paths) > _MOST_OVERLAYS_IN_A_FOLDER)
        if self._mounts.get(folder) != "autofs":
            _copy_attributes(folder, self.root + folder)

    def _rebuild_entry(self, path: str, *, is_crowded: bool) -> None:
        if self._mounts.get(path) == "autofs":
            os.mkdir(self.root + path)
            self._cover(path)
        elif os.path.islink(path):
            os.symlink(os.readlink(path), self.root + path)
        elif not os.path.isdir(path):
            self._show_file(path)
        elif not os.access(path, os.X_OK):
            os.mkdir(self.root + path, 0)
        else:
            os.mkdir(self.root + path)
            is_ours = os.access(path, os.W_OK) or any(files.is_under(each, path) for each in self._landmarks)
            self._cover(path, may_overlay=is_ours or not is_crowded)

    def _show_file(self, path: str) -> None:
        """Shows a file that no overlay covers. Pipes, devices and sockets lead outside, so they are left out."""
        if os.path.isfile(path):
            may_change = os.access(path, os.R_OK | os.W_OK)
            if may_change and os.path.getsize(path) <= files.SMALL_FILE:
                files.replace_with_copy(self.root + path, path)
            else:
                self._bind_read_only(path)
        elif not self.has_own_network and Path(path).is_socket():
            mounts.bind(path, self.root + path)

    def _show_sockets(self) -> None:
        """An overlay's socket is connected to nothing."""
        rows = (line.split(b" ", 7) for line in Path("/proc/net/unix").read_bytes().splitlines())
        for path in {os.path.realpath(os.fsdecode(row[-1][row[-1].find(b"/") :])) for row in rows if b"/" in row[-1]}:
            with contextlib.suppress(OSError):
                if Path(path).is_socket():
                    mounts.bind(path, self.root + path)

    def _name_the_loopback(self) -> None:
        """Ranks find each other by the machine's name, and PyTorch's store warns of a client that has none."""
        with contextlib.suppress(OSError):
            name, real = os.uname().nodename, Path("/etc/hosts").resolve()
            others = [line for line in real.read_bytes().splitlines(True) if os.fsencode(name) not in line.split()]
            hosts = Path(self._memory, "hosts")
            hosts.write_bytes(f"127.0.0.1 localhost {name}\n::ffff:127.0.0.1 localhost\n".encode() + b"".join(others))
            mounts.bind(str(hosts), f"{self.root}{real}")

    def _make_devices(self) -> None:
        devices = f"{self.root}/dev"
        mounts.new("tmpfs", devices, "mode=755")
        for name in DEVICES:
            if os.path.exists(f"/dev/{name}"):
                self._bind_read_only(f"/dev/{name}")
        links = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
        for name, target in links.items():
            os.symlink(target, f"{devices}/{name}")
        os.mkdir(f"{devices}/pts")
        mounts.new("devpts", f"{devices}/pts", "newinstance,ptmxmode=666")
        os.mkdir(f"{devices}/shm")
        if not (os.path.isdir("/dev/shm") and self._overlay("/dev/shm")):
            mounts.new("tmpfs", f"{devices}/shm")

    def _bind_read_only(self, path: str) -> None:
        mounts.bind_read_only(path, self.root + path, self._mounts)

    def _overlay(self, folder: str) -> bool:
        layers = self._memory if files.is_under(folder, "/dev/shm") else self._layers
        upper, work = self._make_folder(layers), self._make_folder(layers)
        try:
            if os.statvfs(folder).f_flag & os.ST_RDONLY and folder != "/":
                return False
            self._prepare_upper(folder, upper)
            mounts.overlay(folder, upper, work, self.root + folder, self._options)
        except OSError:
            return False
        self._uppers[folder] = upper
        return True

    def _prepare_upper(self, folder: str, upper: str) -> None:
        """Makes the folders that the kernel could not copy up. Any that is missed needs an overlay of its own later."""
        chosen = [path for each in self._landmarks for path in files.way_down(folder, each)]
        pending = collections.deque(each for each in (folder, self._cwd) if files.is_under(each, folder))
        while pending and len(chosen) < _MOST_PREPARED_FOLDERS and "userxattr" in self._options:
            with contextlib.suppress(OSError), os.scandir(pending.popleft()) as entries:
                first = itertools.islice(entries, _MOST_PREPARED_FOLDERS)
                inner = [entry.path for entry in first if entry.is_dir(follow_symlinks=False)]
                inner = [path for path in inner if os.access(path, os.W_OK) and self._is_foreign(path)]
                chosen += inner
                pending += inner
        copies = {path: f"{upper}/{os.path.relpath(path, folder)}" for path in sorted(chosen)}
        for copy in copies.values():
            os.mkdir(copy)
        for path, copy in (*reversed(copies.items()), (folder, upper)):
            _copy_attributes(path, copy)

    def _can_hold_layers(self, place: str) -> bool:
        """An overlay or a network file system cannot hold an overlay's layers."""
        lower, upper, work, target = (self._make_folder(place) for _ in range(4))
        try:
            mounts.overlay(lower, upper, work, target, self._options)
        except OSError:
            if place == self._memory or not self._can_hold_layers(self._memory):
                raise
            return False
        return True

    def _make_folder(self, place: str) -> str:
        path = os.path.join(place, str(next(self._serial)))
        os.mkdir(path)
        return path


def _copy_attributes(folder: str, copy: str) -> None:
    """A copy that stays the user's gives them what they may do with the real one."""
    status = os.stat(folder)
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(copy, status.st_uid, status.st_gid)
        is_alike = status.st_uid != _OVERFLOW_ID
    except OSError:
        is_alike = False
    if not is_alike:
        mode = mode & ~stat.S_IRWXU | sum(
            right << 6 for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(folder, right)
        )
    os.chmod(copy, mode)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
