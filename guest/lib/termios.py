"""No descriptor of the sandbox is a terminal, so each function fails as it does on Linux for a file."""

import errno
from typing import NoReturn

TCSANOW, TCSADRAIN, TCSAFLUSH = range(3)
TCIFLUSH, TCOFLUSH, TCIOFLUSH = range(3)
TIOCGWINSZ = 0x5413


class error(Exception):
    pass


def tcgetattr(*_args: object) -> NoReturn:
    raise error(errno.ENOTTY, "this sandbox has no terminal")


tcdrain = tcflow = tcflush = tcgetwinsize = tcsendbreak = tcsetattr = tcsetwinsize = tcgetattr
