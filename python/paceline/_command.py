"""Finds and runs the `paceline` command."""

import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def binary_folder() -> Path:
    """Where the compiled parts are: in an installed package, or in a checkout's build tree."""
    checkout = PACKAGE.parents[1]
    if PACKAGE.parent.name == "python" and (checkout / "CMakeLists.txt").is_file():
        return Path(os.environ.get("PACELINE_BUILD_DIR", checkout / "build")).resolve()
    return PACKAGE / "_binaries"


def command_path() -> Path:
    """The `paceline` command that belongs to this package."""
    command = binary_folder() / "paceline"
    if not command.is_file():
        raise FileNotFoundError(f"{command} is not built: run `make`, or set PACELINE_BUILD_DIR")
    return command


def main() -> None:
    """Becomes the command, or for xlsx and Parquet runs it."""
    from ._table_command import TypedJob  # Not for every `import paceline`.

    if job := TypedJob.of(sys.argv[1:]):
        sys.exit(job.run(command_path()))
    # Python ignores these, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(command_path(), ["paceline", *sys.argv[1:]])
