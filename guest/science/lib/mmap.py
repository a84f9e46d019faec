"""The sandbox cannot map files. pandas imports this module to ask whether something is a map."""

import errno
from typing import NoReturn

ACCESS_DEFAULT, ACCESS_READ, ACCESS_WRITE, ACCESS_COPY = range(4)
ALLOCATIONGRANULARITY = PAGESIZE = 1 << 16


class mmap:
    def __new__(cls, *_args: object, **_kwargs: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, "this sandbox cannot map files into memory; read the file instead")
