import importlib
import sys

import pytest


def test_without_torch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "domainshift.neural", raising=False)
    with pytest.raises(ImportError, match="pip install torch"):
        importlib.import_module("domainshift.neural")
