"""spark-submit jobs/nightly.py INPUT --date YYYY-MM-DD --config FILE"""

import sys

from logsieve.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["nightly", *sys.argv[1:]]))
