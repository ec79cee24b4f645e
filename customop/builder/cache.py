"""Where the cache is, and how its entries are read and published.

    ROOT/customop-1/libraries/NAME/KEY/    a slot: the builds of one request
                    objects/KEY/
                    headers/KEY/           precompiled headers
                    work/                  one private folder for each build in progress

An entry is a file and, beside it, `FILE.CHECKSUM.json`, its record. Both arrive by rename, the
record last, so that readers need no lock.
"""

import contextlib
import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from customop.builder.facts import CONTENT, Disk, Fact, Facts, digest_of, signature_of
from customop.builder.words import StrPath, absolute
from customop.errors import BuildError

LAYOUT = "customop-1"
# A slot gains a record for each state of the headers, and a miss reads them all.
RECORDS_PER_SLOT = 32
ALWAYS_READ_BYTES = 1 << 22


class Record(NamedTuple):
    """What a file was built from.

    Paths in `project` are portable (see `BuildSpec.locate`). `tools` and `system` describe the
    toolchain, and count for nothing where building is forbidden.
    """

    request: dict[str, str]
    project: Facts
    system: Facts
    tools: Mapping[str, str] = MappingProxyType({})
    gpu_code: Sequence[str] = ()
    gpus: Sequence[int] = ()
    #: The interpreter that it is tied to, if any.
    python: str = ""


class Entry(NamedTuple):
    path: str
    content: Fact
    record: Record


class Cache(NamedTuple):
    root: str
    private: bool = False

    @classmethod
    def at(cls, folder: StrPath | None = None) -> "Cache":
        """The cache in `folder`, or where the environment says, or the user's own."""
        named = (
            folder or os.environ.get("CUSTOMOP_CACHE_DIR") or os.environ.get("PADDLE_EXTENSION_DIR")
        )
        return cls(absolute(os.path.expanduser(named))) if named else cls(_own_folder(), True)

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, LAYOUT, *parts)

    def slot(self, *parts: str, request: dict[str, str]) -> str:
        return self.path(*parts, digest_of(json.dumps(request).encode()))

    def create(self) -> None:
        os.makedirs(self.root, 0o700 if self.private else 0o775, exist_ok=True)
        os.makedirs(self.path(), 0o775, exist_ok=True)
        self.check_trust()
        os.makedirs(self.path("work"), 0o775, exist_ok=True)

    def check_trust(self) -> None:
        """Whoever can write to the cache can run code in this process."""
        exposed = self.private
        for folder in (self.root, self.path()):
            try:
                status = os.stat(folder)
            except OSError:
                return
            is_open = bool(status.st_mode & stat.S_IWOTH)
            if exposed and status.st_uid not in (os.geteuid(), 0):
                problem = "belongs to another user"
            elif is_open and (self.private or folder != self.root):
                problem = "can be written by any user"
            else:
                exposed = exposed or is_open
                continue
            raise BuildError(
                f"the cache folder {folder} {problem}, so its code cannot be trusted. "
                "Delete it, or set CUSTOMOP_CACHE_DIR to a folder of your own."
            )


def _own_folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    folder = os.path.join(base, "customop")
    parent = next((path for path in (base, os.path.dirname(base)) if os.path.isdir(path)), "")
    if os.path.isabs(base) and (os.path.isdir(folder) or os.access(parent, os.W_OK)):
        return folder
    return os.path.join(absolute(os.environ.get("TMPDIR") or "/tmp"), f"customop-{os.geteuid()}")


def newest_first(folder: str, suffix: str = "") -> list[str]:
    found = []
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            if item.name.endswith(suffix):
                with contextlib.suppress(FileNotFoundError):
                    found.append((item.stat().st_mtime_ns, item.path))
    return [path for _, path in sorted(found, reverse=True)]


def entries(slot: str) -> Iterator[Entry]:
    """The slot's entries whose records are whole, newest first."""
    for path in newest_first(slot, ".json"):
        try:
            with open(path, "rb") as file:
                text = file.read()
        except OSError:
            continue
        if path.endswith(f".{digest_of(text)}.json"):
            content, fields = json.loads(text)
            for part in ("project", "system"):
                fields[part] = {name: Fact(*fact) for name, fact in fields[part].items()}
            yield Entry(_file_of(path), Fact(*content), Record(**fields))


def publish(built: str, slot: str, name: str, record: Record) -> Entry:
    """Move a file into a slot, as `name` with a hash of its request and content before the dot."""
    content = Fact(CONTENT, Disk().observe(built).digest)
    stem, suffix = os.path.splitext(name)
    unique = digest_of((os.path.basename(slot) + content.digest).encode())
    path = os.path.join(slot, f"{stem}-{unique}{suffix}")
    os.makedirs(slot, 0o775, exist_ok=True)
    if not Disk().holds(path, content):
        os.replace(built, path)
    status = os.stat(path)
    if status.st_size > ALWAYS_READ_BYTES:
        content = content._replace(signature=signature_of(status))
    text = json.dumps([content, record._asdict()], separators=(",", ":"), default=dict).encode()
    with open(built + ".json", "wb") as file:
        file.write(text)
    os.replace(built + ".json", f"{path}.{digest_of(text)}.json")
    _drop_oldest(slot)
    return Entry(path, content, record)


def _file_of(record_path: str) -> str:
    return record_path.rsplit(".", 2)[0]


def _drop_oldest(slot: str) -> None:
    records = newest_first(slot, ".json")
    kept, dropped = records[:RECORDS_PER_SLOT], records[RECORDS_PER_SLOT:]
    for path in (*dropped, *set(map(_file_of, dropped)).difference(map(_file_of, kept))):
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
