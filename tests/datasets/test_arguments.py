import numpy as np
import pytest

from domainshift import datasets

BAD_VALUES = {
    "fetch_amazon_reviews": {"split": ["dev", None], "data_home": [3, __file__]},
    "fetch_amazon_text": {"unlabelled": ["no"]},
    "fetch_heart_disease": {"complete_rows": ["yes"], "as_frame": [None]},
    "fetch_parkinsons": {"score": ["age"], "domain": ["age"], "as_frame": [1]},
    "fetch_part_of_speech": {"corpus": ["wsj", ["ewt"]]},
    "load_rotated_digits": {"angles": [[], [0, 0], [np.nan], ["left"], range(200)]},
    "make_shifted_gaussians": {
        "n_per_domain": [2, 10.5],
        "n_features": [1],
        "n_classes": [1],
        "n_sources": [0, True],
        "separation": [np.inf],
        "shift": [-1],
        "stretch": [np.nan],
        "random_state": [-1, "seed"],
    },
    "make_linear_gaussian": {
        "n_per_source": [0],
        "n_target": [-1],
        "n_sources": [0],
        "n_invariant": [0],
        "n_spurious": [0],
        "noise": ["loud"],
        "target_spurious": ["same", [1.0]],
        "mix": ["yes"],
    },
    "make_spurious": {
        "variant": ["easy"],
        "n_per_source": [0],
        "n_target": [-1],
        "source_agreement": [[], [1.1]],
        "target_agreement": [np.nan],
    },
    "make_colored_digits": {
        "images": [np.ones(3), np.ones((2, 4)), np.ones((3, 2, 2, 3)), np.full((3, 4), np.nan)],
        "digits": [[1, 2], [1, 2, 10], [1, 2, 2.5], ["1", "2", "3"], [1, 2, None]],
        "label_noise": [2],
        "source_color_flips": [[], [-0.1]],
        "target_color_flip": [None],
    },
}
REQUIRED = {"make_colored_digits": {"images": np.ones((3, 4)), "digits": [1, 2, 3]}}


@pytest.mark.parametrize(
    ("function", "argument", "value"),
    [
        (function, argument, value)
        for function, arguments in BAD_VALUES.items()
        for argument, values in arguments.items()
        for value in values
    ],
)
def test_a_bad_argument_is_named_before_any_download(function, argument, value, mirror):
    with pytest.raises(ValueError, match=f"^{argument} "):
        getattr(datasets, function)(**REQUIRED.get(function, {}) | {argument: value})
    assert mirror.requested == []
