"""Maps of files. The sandbox cannot map memory, so a map is a copy, and its methods write through to the file."""

import errno
import io
import os
from typing import Any, Self

ACCESS_DEFAULT, ACCESS_READ, ACCESS_WRITE, ACCESS_COPY = range(4)
MAP_SHARED, MAP_PRIVATE, MAP_ANON, MAP_ANONYMOUS = 1, 2, 32, 32
PROT_READ, PROT_WRITE, PROT_EXEC = 1, 2, 4
MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED = range(5)
ALLOCATIONGRANULARITY = PAGESIZE = 4096
error = OSError


class mmap:
    def __init__(
        self,
        fileno: int,
        length: int,
        flags: int = MAP_SHARED,
        prot: int = PROT_READ | PROT_WRITE,
        access: int = ACCESS_DEFAULT,
        offset: int = 0,
    ) -> None:
        self._file: io.FileIO | None = None
        self._offset, self._at = offset, 0
        self._is_writable = access != ACCESS_READ and bool(prot & PROT_WRITE)
        self._bytes: bytearray | None = bytearray(length) if fileno == -1 else _read(fileno, length, offset)
        self._size = length if fileno == -1 else os.fstat(fileno).st_size
        if fileno != -1 and self._is_writable and access != ACCESS_COPY and not flags & MAP_PRIVATE:
            try:
                os.write(fileno, b"")
            except OSError:
                raise PermissionError(errno.EACCES, "Permission denied") from None
            self._file = io.FileIO(os.dup(fileno), "r+")

    @property
    def _data(self) -> bytearray:
        if self._bytes is None:
            raise ValueError("mmap closed or invalid")
        return self._bytes

    @property
    def closed(self) -> bool:
        return self._bytes is None

    def close(self) -> None:
        self._bytes = None
        if self._file:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._data)

    def __buffer__(self, _flags: int) -> memoryview:
        """A write through a buffer would not reach the file."""
        view = memoryview(self._data)
        return view if self._is_writable and not self._file else view.toreadonly()

    def __getitem__(self, where: Any) -> Any:
        return bytes(self._data[where]) if isinstance(where, slice) else self._data[where]

    def __iter__(self) -> Any:
        return (bytes([byte]) for byte in self._data)

    def __setitem__(self, where: Any, value: Any) -> None:
        if not self._is_writable:
            raise TypeError("mmap can't modify a readonly memory map.")
        places = range(len(self))[where]
        if isinstance(places, range) and len(places) != memoryview(value).nbytes:
            raise IndexError("mmap slice assignment is wrong size")
        self._data[where] = value
        ends = [places] if isinstance(places, int) else [*places[:1], *places[-1:]]
        if self._file and ends:
            os.pwrite(self._file.fileno(), self._data[min(ends) : max(ends) + 1], self._offset + min(ends))

    def read(self, count: int | None = None) -> bytes:
        data: bytes = self[self._at : None if count is None or count < 0 else self._at + count]
        self._at += len(data)
        return data

    def readline(self) -> bytes:
        return self.read(end - self._at + 1 if (end := self.find(b"\n")) >= 0 else None)

    def read_byte(self) -> int:
        if self._at >= len(self):
            raise ValueError("read byte out of range")
        return self.read(1)[0]

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if self._at + size > len(self):
            raise ValueError("data out of range")
        self[self._at : self._at + size] = data
        self._at += size
        return size

    def write_byte(self, byte: int) -> None:
        self.write(bytes([byte]))

    def move(self, to: int, start: int, count: int) -> None:
        if min(to, start, count) < 0 or max(to, start) + count > len(self):
            raise ValueError("source, destination, or count out of range")
        self[to : to + count] = self[start : start + count]

    def find(self, wanted: Any, start: int | None = None, end: int | None = None) -> int:
        return self._data.find(wanted, self._at if start is None else start, end)

    def rfind(self, wanted: Any, start: int | None = None, end: int | None = None) -> int:
        return self._data.rfind(wanted, self._at if start is None else start, end)

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        position += (0, self._at, len(self))[whence]
        if not 0 <= position <= len(self):
            raise ValueError("seek out of range")
        self._at = position
        return position

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._file else self._size

    def resize(self, size: int) -> None:
        if not self._file:
            raise TypeError("mmap can't resize a readonly or copy-on-write memory map.")
        self._file.truncate(self._offset + size)
        self._data[size:] = bytes(max(size - len(self), 0))

    def flush(self, *_part: int) -> None:
        pass

    madvise = flush


def _read(fileno: int, length: int, offset: int) -> bytearray:
    size = os.fstat(fileno).st_size
    if not length and not size:
        raise ValueError("cannot mmap an empty file")
    if offset + max(length, 1) > size:
        raise ValueError("mmap length is greater than file size")
    data, end = bytearray(), offset + length if length else size
    while offset + len(data) < end and (
        part := os.pread(fileno, min(end - offset - len(data), 1 << 20), offset + len(data))
    ):
        data += part
    return data
