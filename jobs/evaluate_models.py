"""spark-submit jobs/evaluate_models.py INPUT... --label COL --score COL --out OUT"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
