"""spark-submit jobs/screen_features.py INPUT... --label COL --out OUT"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["screen", *sys.argv[1:]]))
