"""spark-submit jobs/discover_features.py INPUT... --label COL --label-delay 30m --out OUT"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["discover", *sys.argv[1:]]))
