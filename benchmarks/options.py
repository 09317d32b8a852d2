"""The options that the vision benchmarks share."""

import argparse
import os
from pathlib import Path

from platformdirs import user_cache_path


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=Path, default=Path("../shared/photos"), help="the labelled sets")
    parser.add_argument("--models", type=Path, default=os.environ.get("PERSONREC_MODELS"))
    parser.add_argument("--cache-dir", type=Path, default=user_cache_path("personrec"))
    return parser
