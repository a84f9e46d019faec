"""The `isolet` command of a wheel, which hands over to the real program inside the package."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and an ignored signal stays so in the next program.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "isolet")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
