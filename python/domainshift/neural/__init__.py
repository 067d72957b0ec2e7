"""Methods that train a network with PyTorch, which the `neural` extra installs."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "domainshift.neural needs PyTorch. Install it with: pip install torch",
        name="torch",
    )

from domainshift.neural.dann import DANNClassifier
from domainshift.neural.sda import SDA

__all__ = ["SDA", "DANNClassifier"]

# Classes pickle under their public name, so that files outlive a move of the code.
SDA.__module__ = DANNClassifier.__module__ = __name__
