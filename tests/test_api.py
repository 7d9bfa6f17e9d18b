"""The one wiring: the commands are declarations of `hatools.api`'s functions."""

import ast
import doctest
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from support import ROOT, patch, run, save_atlas, save_movie, save_series, table

from hatools import api
from hatools.cli import COMMANDS, load

FUNCTIONS = [name for name in api.__all__ if name.islower() and name != "set_threads"]
LAYERS = [
    *("errors", "notices", "names", "runtime", "numerics", "space", "core"),
    *("connectome", "clean", "align", "evaluate", "predict", "rsa", "reconstruct", "simulate"),
    *("report", "io", "api", "estimator", "cli"),
]


def sources():
    for path in (ROOT / "hatools").rglob("*.py"):
        yield path.relative_to(ROOT / "hatools").with_suffix("").parts, ast.parse(path.read_text())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_documents_its_parameters_and_its_example_runs(name):
    function = getattr(api, name)
    (example,) = doctest.DocTestFinder().find(function, name, module=False, globs={})
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
    listed = re.search(r"Parameters\n.*?(?=\n *(Returns|Examples))", function.__doc__, re.DOTALL)[0]
    parameters = function.command.defaults if hasattr(function, "command") else ()
    assert [name for name in parameters if not re.search(rf"\b{name}\b", listed)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_a_parameter_and_the_reverse(name):
    tool = load(name)
    options, legal = {p.name for p in tool.params}, set(tool.function.command.legal)
    assert options - legal <= {"threads", "seed", "quiet", "version", "output", "format"}
    # Python has values for several options at once, and connectomes have no frames to choose.
    assert legal - options <= {
        "settings",
        "validation",
        "step",
        "mask",
        "frames",
        "rows",
        "header",
    }


def test_python_gives_what_the_commands_give():
    brain = patch(60)
    save_movie(brain)
    save_atlas("atlas.nii", np.arange(60) // 10 + 1, brain)
    run("ha-fit --train run-1 s*.nii -o x.h5")
    run("ha-apply x.h5 s*.nii | ha-parcellate --atlas atlas.nii | ha-connectome -o c.h5")
    Path("b.csv").write_text("Subject,y\n" + "".join(f"s{n},{n**2}\n" for n in range(1, 6)))
    scans = api.read(Path().glob("s*.nii"))
    aligned = list(api.apply(scans, api.fit(scans, train=["run-1"])))
    connectomes = list(api.connectomes(api.parcellate(aligned, "atlas.nii")))
    for rows, line in (
        (api.isc(aligned), "ha-apply x.h5 s*.nii | ha-isc"),
        (api.isc(scans, run="run-2", frames=(9, 90)), "ha-isc s*.nii --run run-2 --frames 9:90"),
        (api.i2c2(connectomes), "ha-i2c2 c.h5"),
        (api.fingerprint("c.h5", seed=3), "ha-fingerprint c.h5 --seed 3"),
        (api.predict(connectomes, ["b.csv"], ["y"]), "ha-predict c.h5 --behavior b.csv --target y"),
    ):
        assert rows[0] == pytest.approx(table(line)[0], nan_ok=True)
    for ours, theirs in zip(
        connectomes[0].history[1:], api.read("c.h5")[0].history[1:], strict=True
    ):
        assert ours == theirs


def test_further_results_come_back_and_are_saved_only_when_named():
    save_series()
    connectomes = list(api.connectomes(Path().glob("*.npy")))
    before = set(Path().iterdir())
    icc = api.i2c2(connectomes, edgewise=True).edgewise.load()
    assert set(Path().iterdir()) == before
    api.i2c2(connectomes, edgewise="icc.h5", output="rows.tsv")
    assert np.array_equal(api.read("icc.h5")[0].load(), icc, equal_nan=True)
    assert table("cat rows.tsv")[0]["subjects"] == 8


@pytest.mark.parametrize(
    ("function", "arguments", "said"),
    [
        (api.isc, {"features": "responses"}, "`features` is 'responses'; expected one of response"),
        (api.isc, {"window": 2.5}, "`window` is 2.5; expected a whole number from 1"),
        (api.isc, {"force": "no"}, "expected True or False"),
        (api.isc, {"radius": 9}, "`radius` is for `map`"),
        (api.isc, {"windows": 9}, "no parameter `windows`"),
        (api.isc, {"frames": (9, 3)}, "`frames` is"),
        (api.fit, {"radius": float("nan")}, "`radius` is nan"),
        (api.fit, {"settings": "x.h5"}, "Give an earlier fit as `template`"),
        (api.fit, {"components": 3}, "`method='procrustes'` keeps the columns"),
        (api.parcellate, {"min_coverage": 2}, "from 0 to 1"),
        (api.predict, {}, "name a table with `behavior`"),
    ],
)
def test_errors_name_parameters(function, arguments, said):
    save_series(subjects=3)
    with pytest.raises(api.HatoolsError, match=re.escape(said)):
        function(Path().glob("*.npy"), **arguments)


def test_no_message_spells_out_a_flag():
    flags = {flag for name in COMMANDS for p in load(name).params for flag in p.opts}
    found = []
    for parts, tree in sources():
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree) if parts[0] not in ("cli", "errors") else ():
            if isinstance(node, ast.Constant) and id(node) not in prose:
                words = re.findall(r"(?<![\w-])--[a-z][a-z-]+", str(node.value))
                found += [(parts, node.lineno, word) for word in words if word in flags]
    assert found == []


def test_imports_run_one_way():
    """Down `LAYERS`, and never in a circle between the packages inside one."""
    inner = set()
    for parts, tree in sources():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hatools."):
                other = node.module.split(".")[1:]
                if parts[0] != "__init__":
                    assert LAYERS.index(other[0]) <= LAYERS.index(parts[0]), (parts, other)
                if other[0] == parts[0] and len(parts) > 2 and other[1:] and other[1] != parts[1]:
                    inner.add((parts[0], parts[1], other[1]))
    assert {(top, a, b) for top, a, b in inner if (top, b, a) in inner} == set()


def test_the_report_takes_predictions_as_they_come():
    save_series(subjects=20)
    Path("b.csv").write_text("Subject,y\n" + "".join(f"s{n},{n**2}\n" for n in range(1, 21)))
    rows = api.predict(api.connectomes(Path().glob("*.npy")), "b.csv", "y", predictions="p.tsv")
    for name, given in (("file", "p.tsv"), ("rows", rows.predictions)):
        api.report({}, f"{name}.html", predictions={"a": given})
    tables = (re.findall(r"<td.*?</td>", Path(f"{n}.html").read_text()) for n in ("file", "rows"))
    assert (cells := next(tables)) == next(tables) and cells


def test_a_masks_arrays_give_the_numbers_of_its_files():
    rng = np.random.default_rng(0)
    mask = nib.Nifti1Image(np.ones((5, 4, 3)), np.diag([3.0, 3, 3, 1]))
    mask.to_filename("mask.nii")
    volumes = rng.normal(size=(5, 4, 3, 80)) + rng.normal(size=(3, 5, 4, 3, 80))
    for n, volume in enumerate(volumes):
        nib.Nifti1Image(volume, mask.affine).to_filename(f"s{n}_a.nii")
    scans = [
        api.Scan.from_array(v.reshape(60, 80).T, f"s{n}", mask=mask) for n, v in enumerate(volumes)
    ]
    fits = api.fit(scans), api.fit(Path().glob("s*.nii"), mask="mask.nii")
    assert abs(api.as_matrix(fits[0], "s1") - api.as_matrix(fits[1], "s1")).max() < 1e-3
