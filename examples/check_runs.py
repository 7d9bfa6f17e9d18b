"""Choose the runs that a study can use before it starts, and say who is left out and why.

Standard input has one path a line. The files to use go to --list, and the reasons for the
others to standard error and --reasons. The name of the training run is printed.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from hatools import api
from hatools.errors import HatoolsError, Wording
from hatools.io.inputs import Reader
from hatools.io.metadata.naming import name_from_path
from hatools.io.subjects import SubjectChoice
from hatools.names import RunChoice, natural_order, run_key, select_runs, subject_key
from hatools.notices import silenced
from hatools.numerics.grouping import grouped

# fMRIPrep's spaces, from the best for hyperalignment, which works along the cortex.
VARIANTS = "space-fsLR_dtseries", "space-fsaverage5", "space-fsaverage6", "mni_desc-preproc"
# Enough that no frame is censored: the table only has to be there, and to fit its run.
ANY_MOTION = 1e9


def parse():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--list", type=Path, required=True)
    parser.add_argument("--reasons", type=Path, required=True)
    parser.add_argument("--subject", nargs="*", default=[])
    parser.add_argument("--exclude", nargs="*", default=[])
    parser.add_argument("--train", help="by default REST1_LR, or the run that most subjects have")
    parser.add_argument("--test", help="a run that everyone must have too")
    parser.add_argument("--second", nargs=2, metavar=("TRAIN2", "DAY2"), help="a second fit's runs")
    parser.add_argument("--fmriprep", metavar="FOLDER", help="check its runs for denoising instead")
    parser.add_argument("--atlas", nargs="*", default=[], help="with --fmriprep, must fit the runs")
    parser.add_argument("--own-confounds", action="store_true", help="need no table of fMRIPrep's")
    for name in ("runs", "variant", "task", "pattern", "manifest", "rows"):
        parser.add_argument(f"--{name}")
    # The commands' other options for reading do not change whose run a file is.
    return parser.parse_known_args()[0]


def find(args, subjects):
    """The chosen subjects' files. None is opened."""
    if not args.fmriprep:
        naming = {"pattern": args.pattern, "manifest": args.manifest and Path(args.manifest)}
        return Reader(subjects=subjects, **naming).expand(["-"])[0]
    if args.runs:
        return Reader(subjects=subjects).expand(
            sorted(Path(args.fmriprep).glob(args.runs)) or [args.runs]
        )[0]
    names = [path.name for path in Path(args.fmriprep).glob("sub-*/**/func/*_bold.*")]
    task = args.task or ("rest" if any("_task-rest_" in name for name in names) else None)
    typed = [
        name.lower().replace("space-mni", "mni_").replace(".", "_").split("_") for name in names
    ]
    usual = (v for v in VARIANTS if any(set(v.lower().split("_")) <= set(each) for each in typed))
    reader = Reader(subjects=subjects, variant=args.variant or next(usual, None))
    found = reader.expand([args.fmriprep])[0]
    files = [path for path in found if not task or f"_task-{task}_" in path.name]
    if found and not files:
        raise HatoolsError(f"{args.fmriprep}: has no runs of task-{task}. Set TASK.")
    return files


def scan_rows(files, args):
    """What ha-info says of one run's files, or an error."""
    if not args.fmriprep:
        rows = api.info(files, pattern=args.pattern, manifest=args.manifest, rows=args.rows)
        return [row for row in rows if row["subject"] is not None]
    scans = api.read(files)
    if not (args.own_confounds or list(api.clean(scans, max_fd=ANY_MOTION))):
        raise HatoolsError("no frame is left of it.")
    if scans[0].format == "nifti":
        scans[0].load()  # Only the end of a gzipped file shows that it was cut short.
    return api.info(scans)


class Cohort:
    """The runs that are still in, and the reasons for those that are not."""

    def __init__(self):
        self.runs, self.reasons = [], []

    def read(self, files, args):
        for name, own in grouped(files, name_from_path).items():
            # One name can stand for many files if a pattern or manifest tells them apart.
            for part in [[file] for file in own] if args.pattern or args.manifest else [own]:
                try:
                    with silenced():
                        self.runs += [row | {"files": part} for row in scan_rows(part, args)]
                except HatoolsError as error:
                    # ha-clean's advice names an option, which is no use to someone running make.
                    reason = str(error).partition(" Say where the table is")[0]
                    self.reasons.append((*name, " ".join(reason.split())))

    def drop(self, runs, reason):
        self.reasons += [(row["subject"], row["run"], reason) for row in runs]
        dropped = set(map(id, runs))
        self.runs = [row for row in self.runs if id(row) not in dropped]

    def named(self, selector):
        choice = RunChoice([selector], (row["run"] for row in self.runs))
        return [row for row in self.runs if choice.takes(row["run"])]

    def require(self, selector, among, setting):
        """Drop those of `among` whose subject has no run that the selector names."""
        select_runs(selector, (row["run"] for row in self.runs))
        have = {subject_key(row["subject"]) for row in self.named(selector)}
        lacking = [row for row in among if subject_key(row["subject"]) not in have]
        self.drop(lacking, f"the subject has no run that {setting}={selector} names.")

    def usual_training_run(self):
        if self.named("Rest1_LR"):
            return "Rest1_LR"
        counts = Counter(run_key(row["run"]) for row in self.runs)
        runs = sorted({row["run"] for row in self.runs}, key=natural_order)
        return max(runs, key=lambda run: counts[run_key(run)])


def check_denoising(cohort, atlases):
    surfaces = [row for row in cohort.runs if "vertices" in row["space"]]
    for space, _ in Counter(row["space"] for row in surfaces).most_common(1):
        odd = [row for row in surfaces if row["space"] != space]
        cohort.drop(odd, f"it does not have the others' {space}. Is a hemisphere missing?")
    for atlas in atlases:
        try:
            with silenced():
                next(api.parcellate(cohort.runs[0]["files"], atlas))
        except HatoolsError as error:
            raise HatoolsError(
                f"{error}\nName an atlas in the runs' space with ATLASES=FILE: a .dlabel.nii for "
                "CIFTI, one side's .annot or .label.gii for a surface, or a volume for NIfTI."
            ) from None


def check_training(cohort, args):
    train = args.train or cohort.usual_training_run()
    cohort.require(train, cohort.runs, "TRAIN")
    if args.test:
        cohort.require(args.test, cohort.runs, "TEST")
    if args.second and cohort.named(args.second[0]):
        cohort.require(args.second[0], cohort.named(args.second[1]), "TRAIN2")
    return train


def save_if_changed(path, text):
    """Make goes by a file's date."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main():
    args, cohort, Wording.flags = parse(), Cohort(), True
    try:
        with (subjects := SubjectChoice(args.subject, args.exclude)).checking():
            cohort.read(find(args, subjects), args)
            cohort.runs = [row for row in cohort.runs if subjects.takes(row["subject"])]
        if not cohort.runs:
            raise HatoolsError("no run can be used.")
        if args.fmriprep:
            check_denoising(cohort, args.atlas)
        else:
            print(check_training(cohort, args))
    finally:
        for subject, run, reason in cohort.reasons:
            print(f"left out {subject} {run}: {reason}", file=sys.stderr)
    rows = [("subject", "run", "reason"), *cohort.reasons]
    save_if_changed(args.reasons, "".join("\t".join(row) + "\n" for row in rows))
    files = sorted({str(file) for row in cohort.runs for file in row["files"]})
    save_if_changed(args.list, "".join(f"{file}\n" for file in files))


if __name__ == "__main__":
    try:
        main()
    except HatoolsError as error:
        sys.exit(f"error: {error}".replace("--variant ", "VARIANT="))
