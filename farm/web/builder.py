"""The process behind "start": reads a run's options, prints the run's number, and drives it."""

import os
import sys

import msgspec

from farm.errors import FarmError
from farm.runs.lifecycle import create_run, finish_run
from farm.runs.options import BuildOptions
from farm.runs.resolve import resolve
from farm.store.home import Store


def main() -> int:
    options = msgspec.json.decode(sys.stdin.buffer.read(), type=BuildOptions)
    try:
        os.chdir(options.folder)
        store = Store()
        run = create_run(store, resolve(store, options))
        print(run, flush=True)
        finish_run(store, run)
    except (FarmError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return getattr(error, "exit_code", FarmError.exit_code)
    return 0


if __name__ == "__main__":
    sys.exit(main())
