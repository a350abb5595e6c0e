"""One file of a bag, in whichever format and compression, and what is wrong with it if it cannot be read."""

import bz2
import gzip
import lzma
import shlex
import shutil
import sqlite3
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from contact_flow_filter.errors import ContactFlowError, RecordingError
from contact_flow_filter.files import NO_SCRATCH_ROOM, scratch_folder, writing
from contact_flow_filter.messages.decoding import JOINT_STATE, WRENCH_STAMPED, Decoder

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MCAP, _SQLITE, _ROS1, _ZSTD = b"\x89MCAP0\r\n", b"SQLite format 3\0", b"#ROSBAG V", b"\x28\xb5\x2f\xfd"
_CODECS: dict[bytes, Callable[..., Any]] = {
    _ZSTD: zstd.open,
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}

_typestore = cache(get_typestore)


class BagFile:
    """Open for as long as it is referred to. A scratch copy has no name by then, so nothing is left."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ros1 = False
        with self._diagnosing(), ExitStack() as scratch:
            self._reader = reader = self._open(self._unpacked(scratch))
        weakref.finalize(self, reader.close)
        self.connections: list[Any] = [connection for connection in reader.connections if connection.msgcount]
        times = reader if self._ros1 else reader.metadata
        self.start: int = times.start_time
        self.end: int = times.end_time
        """[ns], just after the last message."""

    def messages(self, topics: set[tuple[str, str]], start: int, stop: int) -> Iterator[tuple[int, str, Any]]:
        """The time of recording [ns], the topic and the message, on these pairs of a topic and a type."""
        if not (connections := [c for c in self.connections if (absolute(c.topic), c.msgtype) in topics]):
            return
        for connection in connections:
            if (encoding := getattr(connection.ext, "serialization_format", "cdr")) != "cdr":
                raise RecordingError(
                    f"{self.path} has {connection.topic} as '{encoding}'. Record it in ROS's own 'cdr'."
                )
        names = {connection.topic: absolute(connection.topic) for connection in connections}
        decode = {kind: self._decoder(kind) for _, kind in topics}
        with self._diagnosing():
            for connection, time, data in self._reader.messages(connections, start, stop):
                if data[:4] == _ZSTD and not self._ros1:  # no CDR starts so
                    data = zstd.decompress(data)
                yield time, names[connection.topic], decode[connection.msgtype](data)

    def _decoder(self, kind: str) -> Callable[[bytes], Any]:
        if self._ros1:
            return partial(_typestore(Stores.ROS1_NOETIC).deserialize_ros1, typename=kind)
        library = partial(_typestore(Stores.ROS2_JAZZY).deserialize_cdr, typename=kind)
        return Decoder(library).decode if kind in (JOINT_STATE, WRENCH_STAMPED) else library

    def _unpacked(self, scratch: ExitStack) -> Path:
        """The file itself, or a copy that is whole and not compressed."""
        if not self.path.is_file():
            raise RecordingError(f"{self.path} is not a regular file. Save the bag to a file, and give that.")
        head = _head(self.path)
        codec = next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)
        # A killed recorder leaves its last messages in SQLite's log, and merging that changes the file.
        logs = [
            end for end in ("-wal", "-journal") if (log := Path(f"{self.path}{end}")).is_file() and _head(log)
        ]
        if not codec and not logs:
            return self.path
        copy = scratch.enter_context(scratch_folder()) / "bag"
        for end, opener in [("", codec)] if codec else [(end, open) for end in ("", *logs)]:
            with (
                opener(f"{self.path}{end}", "rb") as source,
                writing(f"a copy of {self.path} in {copy.parents[1]}", NO_SCRATCH_ROOM),
                open(f"{copy}{end}", "wb") as target,
            ):
                shutil.copyfileobj(source, target)
        if not codec:
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode=DELETE")
        return copy

    def _open(self, file: Path) -> Any:
        head, size, name = _head(file), file.stat().st_size, shlex.quote(str(self.path))
        unpack = "Decompress it first. " if _head(self.path).startswith(tuple(_CODECS)) else ""
        reader: Any
        if head.startswith(_MCAP):
            with file.open("rb") as stream:
                stream.seek(max(size - len(_MCAP), 1))
                if stream.read() != _MCAP:
                    raise RecordingError(
                        f"{self.path} is cut off, or still being recorded. {unpack}"
                        f"Save what it holds with: mcap recover {name} -o recovered.mcap"
                    )
            if (profile := head[21 : 21 + int.from_bytes(head[17:21], "little")]) != b"ros2":
                raise RecordingError(
                    f"{self.path} is an MCAP file of the profile '{profile.decode('ascii', 'replace')}', "
                    "not 'ros2'. Give the ROS bag that it was made from."
                )
            reader = rosbag2.Reader.STORAGE_PLUGINS[".mcap"](file)
        elif head.startswith(_SQLITE):
            if size < max(int.from_bytes(head[16:18]) * int.from_bytes(head[28:32]), 512):
                raise RecordingError(
                    f"{self.path} is cut off. {unpack}Copy it again, or save what it holds with: "
                    f"sqlite3 {name} .recover | sqlite3 recovered.db3"
                )
            # The reader puts the path into a URI as it is.
            reader = rosbag2.Reader.STORAGE_PLUGINS[".db3"](Path(quote(bytes(file.absolute()))))
        elif head.startswith(_ROS1):
            index = head.partition(b"index_pos=")[2][:8]
            if head.startswith(b"#ROSBAG V2.0") and not 0 < int.from_bytes(index, "little") <= size:
                raise RecordingError(
                    f"{self.path} has no index: it is cut off, or still being recorded. {unpack}"
                    f"Mend it with: rosbag reindex {name}"
                )
            self._ros1, reader = True, rosbag1.Reader(file)
        else:
            raise RecordingError(f"{self.path} {_instead_of_a_bag(head)}")
        reader.open()
        return reader

    @contextmanager
    def _diagnosing(self) -> Iterator[None]:
        try:
            yield
        except ContactFlowError:
            raise
        except EOFError as error:
            raise RecordingError(
                f"{self.path} is cut off: its compressed data end early. Copy it again, or look beside it "
                "for the file that it was compressed from."
            ) from error
        except Exception as error:  # each storage format and codec has errors of its own
            if isinstance(error, OSError) and error.errno:
                raise RecordingError(
                    f"Cannot read {self.path}: {error.strerror}. Check its permissions and its disk."
                ) from error
            raise RecordingError(
                f"{self.path} is damaged, or not as ROS records it: "
                f"{str(error).rstrip('.') or type(error).__name__}. Copy it again from where it was recorded."
            ) from error


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _instead_of_a_bag(head: bytes) -> str:
    if not head:
        return "is empty. If it is the last file of a bag, remove it; else record or copy it again."
    if head.startswith(b"PK\3\4") or head[257:262] == b"ustar":
        return "is an archive. Unpack it, and give the bag inside."
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer. Get the bag with: git lfs pull"
    return "is not a bag. Give a rosbag2 folder, or an .mcap, .db3 or .bag file."
