"""No fault leaves something that looks finished, damages an earlier output, or shows a traceback."""

import errno
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ENVIRONMENT, block, fails, patch, run, save, save_atlas, save_movie, save_series

from hatools import api


@pytest.mark.parametrize(
    "output", ["-o out.h5", "-o out/", "| ha-i2c2 -o out.tsv", "| ha-fingerprint"]
)
def test_a_stream_cut_half_way_fails_the_last_command(output):
    save("like.nii", np.eye(20), patch(20))
    fails(
        f"ha-simulate --like like.nii --frames 50 | head -c 50000 | ha-connectome {output}",
        "end mark",
    )


def test_a_first_command_that_fails_half_way_fails_the_pipe():
    save_series()
    Path("s5_c.tsv").write_text("6\t1\n" * 12)
    fails("ha-connectome *.npy *.tsv | ha-i2c2 -o out.tsv", "s5_c.tsv", "constant", "end mark")
    fails("false | ha-i2c2", "empty")
    Path("old.h5").write_text("earlier")
    fails("ha-connectome *.npy *.tsv -o old.h5", "s5_c.tsv")
    assert Path("old.h5").read_text() == "earlier"
    run("ha-connectome *.npy *.tsv > new.h5", status=1)
    fails("ha-info new.h5", "new.h5")


@pytest.mark.parametrize(
    "name", ["a.dtseries.nii", "a.h5", "a.npy", "a.nii.gz", "a.func.gii", "a.tsv.gz", "x.h5"]
)
def test_truncated_and_scrambled_files(name):
    save_movie(block("other") if name == "a.nii.gz" else patch(20), subjects=2)
    run(
        f"ha-fit *run-1* -o x.h5; mkdir d; cp x.h5 d/; ha-apply x.h5 s1_run-2* -o d/{name.replace('x.h5', 'a.h5')}"
    )
    line = "ha-apply d/x.h5 s1_run-2*" if name == "x.h5" else f"ha-connectome d/{name}"
    whole = Path("d", name).read_bytes()
    for broken in (
        whole[: len(whole) * 9 // 10],
        whole[:100],
        b"",
        np.random.default_rng(0).bytes(len(whole)),
    ):
        Path("d", name).write_bytes(broken)
        fails(f"{line} -o out.h5", f"d/{name}")


def test_a_header_that_claims_too_much_is_refused_at_once():
    save("s_1.dtseries.nii", np.eye(20), patch(20))
    with open("s_1.dtseries.nii", "r+b") as file:
        file.seek(16 + 5 * 8)
        file.write((10**12).to_bytes(8, "little"))
    fails(
        "ulimit -v 4000000; ha-connectome s_1* -o c.h5",
        "s_1.dtseries.nii",
        "truncated",
        "80,000.0 GB",
    )


@pytest.mark.parametrize(
    "line", ["ha-apply x.h5 *.nii -o out.h5", "ha-apply x.h5 *.nii -o out/", "ha-fit *.nii -o y.h5"]
)
def test_a_full_disk(line):
    save_movie(patch(100))
    run("ha-fit *.nii -o x.h5")
    fails(f"ulimit -f 20; {line}", "cannot be written")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_full_and_closed_standard_output():
    save_series(columns=200)
    assert fails("ha-info *.npy > /dev/full", "standard output", "No space").count("\n") == 1
    assert run("ha-connectome *.npy | head -c 1 > /dev/null").stderr == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_earlier_output(whole_brain, number):
    Path("x.h5").write_text("earlier")
    command = ["ha-fit", *whole_brain.glob("*.nii"), "-o", "x.h5"]
    with subprocess.Popen(
        command,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(Path().glob("x.h5.partial/*")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        assert process.communicate()[1] == b"" and process.returncode == -number
    assert Path("x.h5").read_text() == "earlier"
    assert number == signal.SIGKILL or os.listdir() == ["x.h5"]


def test_outputs_that_cannot_or_must_not_be_written():
    save_series()
    run("ha-connectome *.npy -o c.h5; ln -s s1_a.npy link.npy")
    before = Path("s1_a.npy").read_bytes()
    fails("ha-connectome s*.npy -o ./", "also an input")
    fails("ha-connectome link.npy -o s1_a.npy", "also an input")
    fails("ha-i2c2 c.h5 -o c.h5", "also an input")
    fails("ha-connectome s*.npy | ha-i2c2 -o s1_a.npy", "also an input")
    assert Path("s1_a.npy").read_bytes() == before
    fails("ha-connectome s*.npy -o nowhere/c.h5", "no folder nowhere")
    fails("ha-connectome s*.npy -o /proc/c.h5", "/proc/c.h5", "cannot be written")
    fails("ha-connectome s*.npy -o one.tsv", "one scan")
    fails("ha-connectome s*.npy -o c.mat", "c.mat", status=2)
    fails("ha-connectome s*.npy -o d/ --format cifti", "cannot hold")
    fails("ha-connectome missing.npy -o d/", "missing.npy", "No such file")


def test_a_terminal_gets_tables_and_never_binary_or_a_wait():
    save_series()

    def on_terminal(line):
        ours, theirs = pty.openpty()
        status = subprocess.call(
            line,
            shell=True,
            env=ENVIRONMENT,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            timeout=60,
        )
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return status, terminal.read(4096).decode(errors="replace")

    status, shown = on_terminal("ha-connectome *.npy")
    assert status == 2 and "binary" in shown
    assert on_terminal("ha-i2c2")[0] == 2
    status, shown = on_terminal("ha-connectome -q *.npy | ha-i2c2")
    assert status == 0 and "i2c2" in shown and "\t" not in shown


def test_files_open_where_locks_are_held_or_unsupported(monkeypatch):
    save_series()
    run("ha-connectome *.npy -o c.h5")
    with h5py.File("c.h5", "r+"):
        run("ha-info c.h5")
    real_file = h5py.File

    def no_locks(name, mode, **options):
        if isinstance(name, Path) and options.get("locking") is not False:
            raise OSError(errno.ENOLCK, "No locks available")
        return real_file(name, mode, **options)

    monkeypatch.setattr(h5py, "File", no_locks)
    api.write(api.read("c.h5"), "d.h5")
    assert len(api.read("d.h5")) == 16


def test_label_keys_are_not_taken_for_numbers():
    save_atlas("a.dlabel.nii", np.arange(30) // 10 + 1, patch(30))
    assert "labels" in run("ha-info a.dlabel.nii").stdout
    fails("ha-parcellate --atlas a.dlabel.nii a.dlabel.nii -o x.h5", "a.dlabel.nii", "holds labels")
