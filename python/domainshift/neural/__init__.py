"""Methods that train a network with PyTorch, which the `neural` extra installs."""

from importlib.util import find_spec

from domainshift._stored.public_names import pickle_by_public_names

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "domainshift.neural needs PyTorch. Install it with: pip install torch",
        name="torch",
    )

from domainshift.neural.dann import DANNClassifier
from domainshift.neural.sda import SDA

__all__ = ["SDA", "DANNClassifier"]

pickle_by_public_names(__name__)
