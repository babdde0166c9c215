"""spark-submit jobs/transform_features.py fit INPUT... --config FILE --out FITTED
spark-submit jobs/transform_features.py apply INPUT... --fitted FITTED --out OUT
"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["transform", *sys.argv[1:]]))
