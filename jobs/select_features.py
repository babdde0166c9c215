"""spark-submit jobs/select_features.py INPUT... --label COL --method NAME --top N --out OUT"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["select", *sys.argv[1:]]))
