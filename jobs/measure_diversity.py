"""spark-submit jobs/measure_diversity.py INPUT... --label COL --score COL --score COL --out OUT"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["diversity", *sys.argv[1:]]))
