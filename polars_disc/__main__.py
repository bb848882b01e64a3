"""`python -m polars_disc`, the same as `polars-disc`."""

import sys

from polars_disc._cli.commands import main

if __name__ == "__main__":
    sys.exit(main())
