"""The asv suite."""

import sys
from pathlib import Path

# asv imports this folder by itself, but its modules share the inputs one level up.
sys.path.append(str(Path(__file__).parents[2]))
