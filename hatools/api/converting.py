"""Writing scans, transforms and templates in other forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatools.api.applying import opened_fits
from hatools.api.calls import Name, Scans, command, refuse_idle, this_call
from hatools.api.inputs import filtered, subject_choice
from hatools.api.values import READING, OneOf
from hatools.errors import HatoolsError, UsageError, option
from hatools.io.formats import FORMATS
from hatools.names import is_path

if TYPE_CHECKING:
    from hatools.core.transform import Transforms

MATRICES = ("npz", "mat", "mtx")


@command("ha-convert", format=OneOf(*dict.fromkeys([*FORMATS, *MATRICES])), **READING)
def convert(
    scans: Scans | Transforms,
    output: Name | None = None,
    format: str | None = None,
    *,
    reverse: bool = False,
    template: bool = False,
    **options: Any,
) -> None:
    """Write scans in another format, transforms as matrices, or a template alone, as `ha-convert` does.

    Parameters
    ----------
    scans : scans, Transforms or paths
        Scans; or fits, a fitted estimator, or files or folders of transforms with one template.
    output : path
        For scans, as for `write`. For transforms, `x.npz`, `x.mat` or `x.mtx` for one subject's
        matrix, `DIR/` for everyone's, or `x.h5` for a file of the chosen subjects' transforms.
    format : str, optional
        That of a folder's files: for scans as for `write`, and for transforms npz, mat or mtx.
    reverse : bool
        Write the matrices that lead back from the template.
    template : bool
        Write the template alone, to share: it has no transforms, IDs or paths.
    **options
        Those of `read`. `subject` and `exclude` choose among transforms too.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.sparse import load_npz
    >>> from hatools import Scan, api
    >>> rng = np.random.default_rng(0)
    >>> film = rng.normal(size=(80, 12))
    >>> scans = [Scan.from_array(film + rng.normal(size=film.shape), name) for name in "abcd"]
    >>> api.convert(scans, "tables/", "tsv", subject="a", frames=(0, 40))
    >>> fitted = api.fit(scans, method="srm", components=3)
    >>> api.convert(fitted, "a.npz", subject="a")
    >>> load_npz("a.npz").shape
    (3, 12)
    >>> api.convert(fitted, "template.h5", template=True)
    >>> api.read_transforms("template.h5").subjects
    ()
    """
    from hatools.align.sharing import joined, template_alone
    from hatools.core.piped import through
    from hatools.io.outputs import write_scans

    given: Any = getattr(scans, "transforms_", scans)
    given = _peeked(given) if isinstance(given, Iterator) else given
    if not (fits := _fits_in(given, template)):
        chosen = through(iter, filtered(given, iter))  # First, in case a file is just missing.
        refuse_idle("reverse template", True, "transforms, as ha-fit writes them")
        if format and format not in FORMATS:
            raise UsageError(f"{option('format', format)} is for transforms, and these are scans.")
        write_scans(chosen, output, format)
        return
    if not output or output == "-":
        raise UsageError(f"{fits[0].source}: holds transforms, so name an {option('output')}.")
    of_scans = READING.keys() - {"subject", "exclude"}
    refuse_idle(" ".join(sorted(of_scans)), True, "scans, and these are transforms")
    refuse_idle("subject exclude reverse", template, f"transforms, not {option('template', True)}")
    with (choice := subject_choice()).checking():
        fitted = joined(fits, choice.takes)
    sources = [each.source for each in fits]
    if template or Path(output).suffix in (".h5", ".hdf5"):
        refuse_idle("reverse", True, "matrices: a transform file holds both ways")
        refuse_idle("format", True, f"a folder: {option('output', 'DIR/')}")
        if Path(output).suffix not in (".h5", ".hdf5"):
            raise UsageError(f"name the template's file with {option('output', 'FILE.h5')}.")
        _write_fit(template_alone(fitted) if template else fitted, sources)
    else:
        _write_matrices(fitted, sources)


def _peeked(items: Any) -> Any:
    """Paths as a list, since they are looked at twice. Scans stay as they come."""
    from itertools import chain

    from hatools.core.piped import Piped, is_piped

    if (first := next(items, None)) is None:
        return items
    rest = chain([first], items)
    return list(rest) if is_path(first) else Piped(rest) if is_piped(items) else rest


def _fits_in(given: Any, template: bool) -> list[Transforms]:
    """The transforms that are given, or none if these are scans."""
    from hatools.core.transform import Transforms

    items = list(given) if isinstance(given, list | tuple | set) else [given]
    are_fits = [
        isinstance(item, Transforms) or (is_path(item) and holds_fits(Path(item))) for item in items
    ]
    if not any(are_fits):
        return []
    if not all(are_fits):
        raise UsageError(
            f"{items[are_fits.index(False)]}: is not a file of transforms, as other inputs are. "
            "Convert scans and transforms apart, or align the scans with ha-apply."
        )
    return opened_fits(items, template)


def holds_fits(path: Path) -> bool:
    """Whether this is a file of transforms or a template, or a folder of those and no scans."""
    from hatools.io.folders import files_in
    from hatools.io.store import hdf5, transform_file

    def is_fit(file: Path) -> bool:
        named = file.suffix.lower() in hdf5.SUFFIXES and file.is_file()
        return named and hdf5.format_of(file) in transform_file.FORMATS

    if not path.is_dir():
        return is_fit(path)
    return any(map(is_fit, path.glob("*.h*5"))) and all(map(is_fit, files_in(path)))


def _write_fit(fitted: Transforms, sources: Sequence[str]) -> None:
    from dataclasses import replace

    from hatools.api.results import results
    from hatools.io.disk.files import writing
    from hatools.io.store import transform_file

    call = this_call()
    with results() as outputs, writing(call["output"]):
        outputs.protect(sources)
        fitted = replace(fitted, history=(*fitted.history, call.step()))
        transform_file.write(fitted, outputs.path("output"))


def _write_matrices(fitted: Transforms, sources: Sequence[str]) -> None:
    from hatools.align.apply import matrix_of
    from hatools.align.matrices import column_rows
    from hatools.api.results import results
    from hatools.io import matrix_files
    from hatools.io.disk.files import writing
    from hatools.io.leftovers import refuse_excluded
    from hatools.io.metadata.naming import file_stem
    from hatools.io.outputs import is_folder
    from hatools.io.tables.results import save
    from hatools.notices import progress

    call = this_call()
    output, reverse, folder = call["output"], call["reverse"], is_folder(call["output"])
    format = (call["format"] or "npz") if folder else Path(output).suffix.lower()[1:]
    if format not in MATRICES or call["format"] not in (None, format):
        raise UsageError(
            f"{fitted.source}: holds transforms. Give an {option('output')} that ends in .npz, .mat, "
            f".mtx or .h5; or in /, with a {option('format')} of npz, mat or mtx."
        )
    if not folder and len(fitted.subjects) > 1:
        raise HatoolsError(
            f"{output}: holds one subject's matrix, and there are {len(fitted.subjects)}. Choose one "
            f"with {option('subject')}, or write a folder: {option('output', 'DIR/')}."
        )
    if folder:
        ending = f"{'_reverse' * reverse}.{format}"
        earlier, excludes = sorted(Path(output).glob(f"*{ending}")), subject_choice().excludes
        refuse_excluded(Path(output), (p for p in earlier if excludes(p.name.removesuffix(ending))))
    alike = folder and not any(own.space for own in fitted.subjects)
    with results(folders=["output"] * folder) as outputs, writing(output):
        outputs.protect(sources)
        for own in progress(fitted.subjects, "Subjects"):
            stem = file_stem(own.subject, "reverse" * reverse) if folder else Path(output).stem
            about = {
                "subject": own.subject,
                "direction": "from the template" if reverse else "to the template",
                "template": fitted.template_identity,
                "trained_on": ",".join(map(str, own.training)),
                "usage": "result = data * transpose(W), with a row of data for each frame or map",
            }
            path = outputs.path("output", f"{stem}.{format}" if folder else None)
            matrix_files.write(matrix_of(fitted, own.subject, reverse), path, format, about)
            if not alike or own is fitted.subjects[0]:
                name = "columns.tsv" if alike else f"{stem}_columns.tsv"
                save(column_rows(fitted, own), outputs.path("output", name))
