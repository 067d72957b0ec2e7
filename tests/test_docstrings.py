"""`help()` is enough: each public docstring is complete and true, and its example runs."""

import ast
import dataclasses
import doctest
import inspect
import pkgutil
import re
from importlib.util import find_spec

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import domainshift as ds

MODULES = [
    ds,
    ds.bounds,
    ds.datasets,
    ds.learners,
    ds.plot,
    *([ds.neural] if find_spec("torch") else []),
]

# numpydoc's checks of content. Its others are about style.
SUMMARY = {"GL06", "GL08", "SS01"}
PARAMETERS = {"PR01", "PR02", "PR03", "PR04", "PR10"}
RETURNS = {"RT01", "YD01"}
EXAMPLES = {"EX01"}

# A method that takes no more than these needs only a summary, unless it fits.
USUAL_PARAMETERS = {"self", "X", "y", "sample_weight", "domains", "input_features"}

# Results, plots and data sets need no reference either.
FROM_NO_PAPER = {
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "BlendClassifier",
    "BlendRegressor",
    "ColumnAligner",
    "PlainClassifier",
    "PlainRegressor",
    "SelfTrainedRidgeClassifier",
    "ShrunkenRidgeClassifier",
    "TableEncoder",
    "TableScaler",
    "DomainEstimator",
    "DomainPipeline",
    "DomainScaler",
    "DomainSearchCV",
    "DomainTransformer",
    "DomainWeighter",
    "LabelledOnly",
    "Moments",
    "TargetClassifier",
    "TargetRegressor",
    "compare",
    "domain_distances",
    "gram",
    "gram_dot",
    "make_pipeline",
    "moments",
    "sensitivity_analysis",
    "shift_report",
    "step_role",
    "trace_similarity",
    "whitening_matrix",
}


def own_methods(kind):
    """The public methods that a class gets from this package, and not from another library."""
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        # scikit-learn adds its `set_fit_request` and the like to each subclass.
        is_own = owner.__module__.startswith("domainshift") and not name.endswith("_request")
        if is_own and not name.startswith("_") and inspect.isroutine(getattr(kind, name)):
            yield name


PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if callable(value := getattr(module, name))
}
CLASSES = {path: value for path, value in PUBLIC.items() if inspect.isclass(value)}
METHODS = [f"{path}.{name}" for path, kind in CLASSES.items() for name in own_methods(kind)]


def result_fields(value):
    """The fields of a class that users are given and do not construct; otherwise None."""
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return getattr(value, "_fields", None)


def section(value, title):
    return NumpyDocString(inspect.getdoc(value) or "")[title]


def entries(value, title):
    """The entries of a section by name. One entry may have several names."""
    return {name.strip(): item for item in section(value, title) for name in item.name.split(",")}


def numpydoc_faults(path, codes):
    return [message for code, message in validate(path)["errors"] if code in codes]


def default_faults(value):
    documented = entries(value, "Parameters")
    for name, parameter in inspect.signature(value).parameters.items():
        if name not in documented or parameter.default is parameter.empty:
            continue
        entry, default = documented[name], parameter.default
        if not re.search("default|optional|None" if default is None else "default", entry.type):
            yield f"The type of {name} does not end in default={default!r}"
        elif entry.name == name and contradicts(entry.type.partition("default=")[2], default):
            yield f"{name} is documented as {entry.type!r}, but its default is {default!r}"


def contradicts(text, default):
    try:
        return ast.literal_eval(text) != default
    except (SyntaxError, ValueError):  # The default is given in words, or as a formula.
        return False


def run_example(path):
    text = inspect.getdoc(pkgutil.resolve_name(path)) or ""
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, path, None, 0)
    report = []
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert not runner.run(example, out=report.append).failed, "".join(report)


@pytest.fixture(autouse=True)
def _no_windows_or_stray_files(tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("path", PUBLIC)
def test_a_class_or_function_is_documented(path):
    value, fields = PUBLIC[path], result_fields(PUBLIC[path])
    faults = numpydoc_faults(path, SUMMARY | RETURNS | EXAMPLES)
    if fields is None:
        faults += [*numpydoc_faults(path, PARAMETERS), *default_faults(value)]
    else:
        listed = entries(value, "Attributes") | entries(value, "Parameters")
        unlisted = [name for name in fields if name not in listed and not name.startswith("_")]
        faults += [f"Attributes lacks {name}" for name in unlisted]
    module, _, name = path.rpartition(".")
    is_method = fields is None and module not in ("domainshift.datasets", "domainshift.plot")
    if is_method and name not in FROM_NO_PAPER and not section(value, "References"):
        faults.append("No References: cite the paper, or add the name to FROM_NO_PAPER")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("path", METHODS)
def test_a_method_is_documented(path):
    method = pkgutil.resolve_name(path)
    fits = "fit" in path.rpartition(".")[2].split("_")
    is_short = not fits and set(inspect.signature(method).parameters) <= USUAL_PARAMETERS
    faults = numpydoc_faults(path, SUMMARY if is_short else SUMMARY | RETURNS)
    if not is_short or section(method, "Parameters"):
        faults += [*numpydoc_faults(path, PARAMETERS), *default_faults(method)]
    assert not faults, "\n".join(faults)
    run_example(path)


@pytest.mark.parametrize("path", [path for path in PUBLIC if not hasattr(PUBLIC[path], "fit")])
def test_the_example_runs(path):
    run_example(path)


@pytest.mark.parametrize("path", [path for path in CLASSES if hasattr(CLASSES[path], "fit")])
def test_the_example_runs_and_its_fit_sets_the_documented_attributes(path, monkeypatch):
    kind, models = CLASSES[path], {}
    set_attribute = kind.__setattr__

    def remember(model, name, value):
        """Find the example's models, also those inside a pipeline."""
        models[id(model)] = model
        set_attribute(model, name, value)

    monkeypatch.setattr(kind, "__setattr__", remember, raising=False)
    run_example(path)

    found = list(models.values())
    assert found, "The example makes no such estimator."
    documented = entries(kind, "Attributes")
    fitted = {name for model in found for name in vars(model) if re.fullmatch("[^_].*_", name)}
    faults = [f"Attributes lacks {name}" for name in sorted(fitted - set(documented))]
    for name, entry in documented.items():
        is_conditional = re.search(r"\b(only|if|when)\b", " ".join(entry.desc), re.IGNORECASE)
        is_set = any(hasattr(model, name) for model in found)
        if not (is_set or is_conditional or name == "feature_names_in_"):
            faults.append(f"The example does not set {name}, and its entry does not say when")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("path", PUBLIC)
def test_the_source_can_be_shown(path):
    assert f" {path.rpartition('.')[2]}" in inspect.getsource(PUBLIC[path])
