"""Does the operations in a JSON file, each from Python, a shell or a static binary, and prints what came of them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path


def append(path, _):
    with open(path, "a") as file:
        file.write("new")


IN_PYTHON = {
    "write": lambda path, _: Path(path).write_text("new"),
    "append": append,
    "truncate": lambda path, _: os.truncate(path, 1),
    "remove": lambda path, _: os.unlink(path),
    "mkdir": lambda path, _: os.mkdir(path),
    "rmdir": lambda path, _: os.rmdir(path),
    "rename": os.rename,
    "rmtree": lambda path, _: shutil.rmtree(path),
    "link": os.link,
    "symlink": os.symlink,
    "chmod": lambda path, _: os.chmod(path, 0o750),
    "touch": lambda path, _: os.utime(path, (1, 1)),
    "label": lambda path, _: os.setxattr(path, "user.label", b"new"),
}
IN_A_SHELL = {
    "write": 'printf new > "$1"',
    "append": 'printf new >> "$1"',
    "truncate": 'truncate -s 1 "$1"',
    "remove": 'rm "$1"',
    "mkdir": 'mkdir "$1"',
    "rmdir": 'rmdir "$1"',
    "rename": 'mv -T "$1" "$2"',
    "rmtree": 'rm -r "$1"',
    "link": 'ln -T "$1" "$2"',
    "symlink": 'ln -sT "$1" "$2"',
    "chmod": 'chmod 750 "$1"',
    "touch": 'touch "$1"',
}


def succeeds(language, name, *paths):
    if language == "static" and name != "rmtree":
        return subprocess.run([sys.argv[2], name, *paths], check=False).returncode == 0
    if language == "shell" and name in IN_A_SHELL:
        command = ["sh", "-c", IN_A_SHELL[name], "sh", *paths]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    try:
        IN_PYTHON[name](*paths)
    except OSError:
        return False
    return True


def contents(folder):
    return {
        os.path.join(inner, name): Path(inner, name).is_file() and Path(inner, name).read_text()[-99:]
        for inner, folders, files in os.walk(folder, followlinks=sys.argv[3] == "compare")
        for name in (*folders, *files)
    }


if __name__ == "__main__":
    for operation in json.loads(Path(sys.argv[1]).read_text()):
        print(operation, succeeds(*operation), flush=True)
    print(json.dumps([contents(folder) for folder in (".", "../home", "../data")], indent=0, sort_keys=True))
    time.sleep(100 * (sys.argv[3] == "hang"))
