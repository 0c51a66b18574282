"""The former way to `import warpwise.torch`, which works from a checkout with nothing installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
import warpwise.torch  # noqa: F401
