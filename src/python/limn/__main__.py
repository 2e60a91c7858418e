"""The limn command, which hands its process over to the program in this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).parent / "bin/limn"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
