"""Runs several scripts of jobs/ in one Spark application, since executors are slow to start.

The arguments are a JSON object of command lines by name, and a file for their exit statuses.
"""

import json
import runpy
import sys
import traceback
from pathlib import Path


def exit_status(command):
    sys.argv = command
    try:
        runpy.run_path(command[0], run_name="__main__")
    except SystemExit as ended:
        return ended.code
    except Exception:
        traceback.print_exc()
    return 1


if __name__ == "__main__":
    commands, file = json.loads(sys.argv[1]), Path(sys.argv[2])
    file.write_text(json.dumps({name: exit_status(words) for name, words in commands.items()}))
