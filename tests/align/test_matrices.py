"""Each subject's matrix, and the template, against what applying the maps gives."""

from pathlib import Path

import numpy as np
import pytest
from support import patch, save_atlas, save_movie, zscore

from hatools import api
from hatools.align.apply import matrix_of, template_of

PARCELS = {"scheme": "parcels", "atlas": "atlas.nii"}


def fitted_with(**options):
    data = save_movie(brain := patch(200), 4, frames=40)
    save_atlas("atlas.nii", np.random.default_rng(0).permutation(200) % 13, brain)
    scans = api.read(Path().glob("s*.nii"))
    settings = api.FitSettings("response", **options)
    return data, scans, api.fit(scans, "x.h5", settings, "run-1", force=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scheme": "whole"},
        {"method": "procrustes", "select_features": 50},
        {"scheme": "whole", "method": "ridge", "penalty": 1},
        {"method": "srm", "components": 3, **PARCELS},
        {"method": "gcca", "components": 3, "penalty": 1, "select_features": 50},
        {"method": "kernel", "kernel": "linear", "components": 3, "penalty": 1},
        {"method": "sync", "components": 3, "penalty": 0.01, **PARCELS},
    ],
    ids=str,
)
def test_the_matrix_is_the_map_and_the_template_is_where_it_leads(options):
    data, scans, fitted = fitted_with(**options)
    for scan in api.apply(scans, fitted, zscore=True):
        expected = zscore(data[scan.subject, scan.run]) @ api.as_matrix(fitted, scan.subject).T
        np.testing.assert_allclose(scan.load(), zscore(expected), atol=2e-3)
    training = [zscore(data[s.subject, "run-1"]) @ matrix_of(fitted, s.subject).T for s in scans]
    template = template_of(fitted)
    template = template if fitted.components else template[:, np.sort(fitted.columns)]
    agreement = (zscore(np.mean(training, axis=0)) * zscore(template)).mean(axis=0)
    assert agreement.mean() > 0.9


def test_a_nonlinear_map_and_a_stranger_have_no_matrix():
    fitted = fitted_with(method="kernel", components=3, penalty=1)[2]
    assert template_of(fitted).shape == (40, 3)
    with pytest.raises(api.HatoolsError, match="not linear"):
        matrix_of(fitted, "s1")
    with pytest.raises(api.HatoolsError, match="no transform for subject 's9'"):
        matrix_of(fitted, "s9")
