"""Outputs go where their names lead, all together, and only if they are sound."""

import errno
import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ENVIRONMENT, fails, patch, run, save, save_movie, save_series, scans, table

from hatools import api
from hatools.errors import HatoolsError


def state():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def patched(setup, line):
    """Run a command after some Python, which stages a mishap at an exact moment."""
    program, *words = line.split()
    code = f"import os, signal\n{setup}\nfrom hatools.cli import load\nload({program[3:]!r})()"
    return subprocess.run(
        [sys.executable, "-c", code, *words],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    )


def test_links_are_written_through_and_modes_kept():
    save_series(subjects=3)
    run("mkdir store out; touch store/c.h5 store/one.npy out/s2_a.npy; chmod 600 store/* out/*")
    run("ln -s store/c.h5 first.h5; ln -s first.h5 c.h5; ln -s ../store/one.npy out/s1_a.npy")
    run("ln -s store/new.tsv new.tsv; ln -s store/later later; ln -s loop.h5 loop.h5")
    run("ha-connectome s*.npy -o c.h5 && ha-connectome s*.npy -o out/ && ha-i2c2 c.h5 -o new.tsv")
    run("ha-connectome s1_a.npy -o later/")
    assert all(map(os.path.islink, ("c.h5", "first.h5", "out/s1_a.npy", "new.tsv", "later")))
    np.testing.assert_array_equal(np.load("store/one.npy"), scans("store/c.h5")["s1", "a"])
    assert table("cat store/new.tsv") == table("ha-i2c2 c.h5")
    assert sorted(os.listdir("store")) == ["c.h5", "later", "new.tsv", "one.npy"]
    for name in ("store/c.h5", "store/one.npy", "out/s2_a.npy"):
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o600 and os.path.getsize(name)
    fails("ha-i2c2 store/c.h5 -o c.h5", "also an input")
    fails("ha-connectome s*.npy -o loop.h5", "loop.h5", "link")
    run("ln -sf s2_a.npy out/s3_a.npy")
    fails("ha-connectome s*.npy -o out/", "two outputs are one file")


def test_a_link_to_the_file_that_the_shell_appends_to():
    save_series(subjects=1)
    run("echo first > log; ln -s log link; (ha-info *.npy -o link; echo last) >> log")
    assert Path("log").read_text() == f"first\n{run('ha-info *.npy').stdout}last\n"


def test_fifos_get_the_output_and_stay_fifos():
    save_series(subjects=3)
    run("mkfifo plain named.h5 rows.tsv; ha-connectome *.npy -o c.h5")
    expected = table("ha-i2c2 c.h5")
    assert table("ha-connectome *.npy -o plain & timeout 20 ha-i2c2 plain") == expected
    run("ha-connectome *.npy -o named.h5 & timeout 20 cmp named.h5 c.h5")
    assert table("ha-i2c2 c.h5 -o rows.tsv & timeout 20 cat rows.tsv") == expected
    assert run("ha-i2c2 missing.h5 -o rows.tsv & timeout 20 cat rows.tsv").stdout == ""
    assert all(Path(name).is_fifo() for name in ("plain", "named.h5", "rows.tsv"))


AT_FIRST_MOVE = """
def replace(*paths, real=os.replace):
    real(*paths)
    os.kill(os.getpid(), {})
os.replace = replace
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_does_not_split_a_folder(number):
    names = " ".join(f"{subject}_{run}.npy" for subject, run in save_series(subjects=2))
    run(f"ha-connectome {names} -o whole/; ha-connectome --frames :20 {names} -o out/")
    done = patched(AT_FIRST_MOVE.format(number), f"ha-connectome {names} -o out/")
    assert (done.returncode, done.stderr) == (-number, "")
    run("diff -r whole out")


@pytest.mark.parametrize(
    "line",
    [
        "ha-fingerprint c.h5 -o one.tsv --similarity two.tsv",
        "ha-simulate --like like.nii --subjects 2 --frames 20 -o one.h5 --behavior two.tsv",
    ],
)
def test_a_signal_does_not_split_several_outputs(line):
    save_series(subjects=3)
    save("like.nii", np.eye(20), patch(20))
    run("ha-connectome *.npy -o c.h5")
    before = state()
    assert patched(AT_FIRST_MOVE.format(signal.SIGTERM), line).returncode == -signal.SIGTERM
    assert {path.stem for path in state().keys() - before.keys()} == {"one", "two"}


@pytest.mark.parametrize("folder", ["out/", "new/deep/"])
def test_a_move_that_fails_undoes_the_others(monkeypatch, folder):
    save_series(subjects=3)
    api.write(api.read(Path().glob("s1*.npy"), frames=(0, 9)), "out/")
    before, real = state(), os.replace

    def refuse_last(source, target):
        if Path(target).name == "s3_b.npy":
            raise OSError(errno.EDQUOT, "")
        real(source, target)

    monkeypatch.setattr(os, "replace", refuse_last)
    with pytest.raises(HatoolsError, match=r"s3_b\.npy: cannot be written"):
        api.write(api.read(Path().glob("*.npy")), folder)
    assert state() == before


def test_messages_never_go_into_a_binary_output():
    save_movie(patch(20), subjects=2)
    for line in ("ha-connectome *.nii &> x.h5", "ha-fit *.nii > x.h5 2>&1"):
        run(line, status=1)
        assert "error: standard output: is the file that messages go to" in Path("x.h5").read_text()
    fails("(echo a warning; ha-connectome *.nii) | ha-i2c2", "standard input", "2>&1")


@pytest.mark.parametrize("output", ["x.h5", "x.npy", "x.tsv", "x.dtseries.nii", "x/"])
def test_values_must_have_the_shape_of_their_scan(output):
    save("s_1.dtseries.nii", values := np.random.default_rng(0).random((30, 20), "f4"), patch(20))
    (scan,) = api.read("s_1.dtseries.nii")
    for wrong in (values[1:], values[:, 1:], values.T, values.ravel()):
        with pytest.raises(HatoolsError, match=r"call for \(30, 20\)"):
            api.write([replace(scan, load=wrong.copy)], output)
    assert os.listdir() == ["s_1.dtseries.nii"]


@pytest.mark.parametrize("output", ["x.h5", "x.npy", "x/"])
def test_an_iterator_that_is_used_up(output):
    save_series(subjects=1)
    api.write(connectomes := api.connectomes(api.read("s1_a.npy")), "first.h5")
    before = state()
    with pytest.raises(HatoolsError, match="only once"):
        api.write(connectomes, output)
    assert state() == before


CUT_WHEN_MAPPED = """
import mmap
def cutting(descriptor, *others, real=mmap.mmap, **options):
    pages = real(descriptor, *others, **options)
    if descriptor > 0 and os.path.samestat(os.fstat(descriptor), os.stat({0!r})):
        os.truncate({0!r}, 100)
    return pages
import numpy
mmap.mmap = cutting
"""


@pytest.mark.parametrize(
    "line",
    [
        "ha-connectome s1_run-1.dtseries.nii s2_run-1.dtseries.nii -o out/",
        "ha-connectome --threads 2 a.h5 -o out.h5",
        "ha-fit --threads 2 s1_run-1.dtseries.nii s2_run-1.dtseries.nii -o x.h5",
    ],
)
def test_an_input_that_is_cut_while_it_is_mapped(line):
    save_movie(patch(200), subjects=2)
    api.write(api.read(Path().glob("*.nii")), "a.h5")
    victim, before = line.split()[-3], state()
    done = patched(CUT_WHEN_MAPPED.format(victim), line)
    assert done.returncode == 1 and state().keys() == before.keys()
    assert done.stderr.endswith(f"{victim}: changed while the command was running. Run it again.\n")


SIGNAL_IN_A_FINALISER = """
import time
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
def making(*arguments, real=os.mkdir):
    real(*arguments)
    Finalised()
    time.sleep(20)
os.mkdir = making
"""


def test_a_signal_that_comes_during_a_finaliser_still_stops_the_command():
    save_series(subjects=1)
    before = state()
    done = patched(SIGNAL_IN_A_FINALISER, "ha-connectome s1_a.npy -o out.h5")
    assert (done.returncode, done.stderr, state()) == (-signal.SIGTERM, "", before)


SIGNAL_WHEN_LOCKING = """
import fcntl
fcntl.flock = lambda *_: signal.raise_signal(signal.SIGTERM)
"""


def test_a_signal_as_the_working_folder_is_made_leaves_nothing():
    save_movie(patch(60), subjects=2)
    before = state()
    done = patched(
        SIGNAL_WHEN_LOCKING, "ha-fit s1_run-1.dtseries.nii s2_run-1.dtseries.nii -o x.h5"
    )
    assert (done.returncode, done.stderr, state()) == (-signal.SIGTERM, "", before)


def test_a_full_temporary_folder_is_named():
    save_series(columns=100)
    run("ha-connectome *.npy -o c.h5; mkdir small; mkfifo fifo.h5")
    limited, where = "export TMPDIR=$PWD/small; ulimit -f 20", f"{Path.cwd()}/small (set TMPDIR"
    fails(f"{limited}; cat c.h5 | ha-i2c2", where, "cannot be written")
    fails(f"{limited}; ha-connectome *.npy -o fifo.h5", where, "cannot be written")


def test_a_folder_never_keeps_a_subject_who_is_now_excluded():
    rng = np.random.default_rng(0)
    for subject in ("s1", "s2", "s3"):
        for name in "ab":
            save(f"in/{subject}_{name}.dtseries.nii", rng.standard_normal((30, 6)), patch(6))
    Path("list").write_text("s3\n")
    api.write(api.connectomes("in"), "edges/")
    api.convert("in", "copies/")
    fitted = api.fit("in", train="a", scheme="whole", features="response", force=True)
    api.convert(fitted, "matrices/")
    before = state()
    fails("ha-convert in/ --exclude @list | ha-connectome -o edges/", "edges/s3_a", "edges/s3_b")
    for again in (
        lambda: api.convert("in", "copies/", "tsv", exclude="s3", run="b"),
        lambda: api.write(api.connectomes(api.apply("in", fitted, exclude="s3")), "edges/"),
        lambda: api.convert(fitted, "matrices/", exclude="s3"),
    ):
        with pytest.raises(HatoolsError, match=r"would read: \w+/s3"):
            again()
    assert state() == before

    # Several calls fill one folder, by subject or by run, and can be run again.
    for _ in range(2):
        api.convert("in", "copies/", subject="s1")
        api.convert("in", "by_run/", run="a")
        api.convert("in", "by_run/", run="b", exclude="s3")
    # A run that nobody else has is no other call's.
    run("mkdir own; cp by_run/s[12]_b* by_run/s3_a* own/")
    with pytest.raises(HatoolsError, match="own/s3_a"):
        api.convert("in", "own/", run="b", exclude="s3")
    # Inputs are no earlier results, even if the same command made them.
    api.convert("copies", "copies/", "npy", exclude="s3")
