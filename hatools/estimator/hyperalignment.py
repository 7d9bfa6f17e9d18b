"""The estimator. `hatools.api` does the work and the checking; this gives it arrays."""

# ruff: noqa: N803 (scikit-learn calls the data X)

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hatools import api
from hatools.api.fitting import fit
from hatools.core.arrays import reordered
from hatools.core.scan import Scan
from hatools.core.transform import FitSettings, SubjectTransform, Transforms
from hatools.errors import HatoolsError, UsageError, listing
from hatools.estimator.containers import Unpacked, Unpacker, labels_for
from hatools.io.disk.atomic import atomic_file
from hatools.io.disk.files import writing
from hatools.io.store import hdf5, transform_file
from hatools.names import subject_key
from hatools.space.geometry import has_places
from hatools.space.layout import Grayordinates, Space, some_columns
from hatools.space.matching import locate_all
from hatools.space.placement import in_file_order, in_numpy_order, placement_of

_FIT = fit.command  # type: ignore[attr-defined]
# What the estimator's methods take or give instead, and what concerns only files.
_NOT_PARAMETERS = {
    *("scans", "labels", "settings", "template", "output", "json", "dry_run"),
    *("scratch", "scheduler"),
    *("pattern", "manifest", "header", "mix_releases", "run", "subject", "exclude", "variant"),
}
# The parameters that say how to read arrays and images. `api.fit` gets the rest.
_FOR_READING = {"coordinates", "mesh", "mask", "rows"}
# An array with fewer rows is more likely a few contrasts than a series.
_FEWEST_FRAMES = 10


def _with_other_options[F: Callable[..., None]](init: F) -> F:
    """Put `api.fit`'s other options in the signature, where scikit-learn looks for parameters."""
    *named, _ = signature(init).parameters.values()
    taken = _NOT_PARAMETERS | {parameter.name for parameter in named}
    others = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=_FIT.defaults.get(name))
        for name in _FIT.legal
        if name not in taken
    ]
    init.__signature__ = signature(init).replace(parameters=[*named, *others])  # type: ignore[attr-defined]
    return init


class Hyperalignment(BaseEstimator):
    """Fit a template, and a map into it for each subject.

    The parameters are the options of `ha-fit`, with its defaults; `ha-fit --help` has them all.
    Columns that have no places are by default aligned as one region, by their responses, and are
    refused unless the subjects' frames are time-locked.

    Parameters
    ----------
    method : str, optional
        By default "auto" for responses, which chooses a method, penalty and radius; else "procrustes".
        Such as "procrustes", "regularized" and "ridge", which keep the columns, or "srm" and
        "gcca", which give components and let subjects have columns of their own.
    features : {"connectivity", "response", "hybrid"}, optional
        By default connectivity, as rest needs. Give "response" for a film or a task.
    scheme : {"searchlight", "parcels", "whole"}, optional
        By default searchlights, or the whole for a method that gives components.
    radius : float, optional
        Of a searchlight, in millimetres. By default 5, or more on a coarse grid.
    components : int, optional
    penalty : float, optional
        If a method has these and they are not given, they are chosen on the training frames.
    coordinates, mesh, mask : optional
        Where the columns are, as for `Scan.from_array`. NIfTI images need the mask.
    rows : {"frames", "regions", "maps"}, optional
        Settles arrays that are refused for looking transposed, or says that their rows are maps,
        such as betas, which `transform` does not z-score. After a fit on maps, arrays are maps.
    **options
        Any other option of `api.fit`, such as `passes`, `atlas`, `train`, `kernel` or `seed`.

    Attributes
    ----------
    subjects_ : list of str
        In the order that a list's items are taken in. A list's subjects are "0", "1" and so on.
    template_ : array, shape (rows, columns or components), or None
        Its rows are frames, or connectivity targets. A classic fit has none.
    settings_ : FitSettings
        The settings with what was left open filled in, such as `settings_.penalty`.
    validation_ : list of dict
        The score of each penalty and number of components that was tried.
    check_ : list of dict
        Each subject's score on held-out training frames, `unaligned`, `smoothed` and `aligned`, and
        then their `mean`. `transforms_.verdict` has the gain's interval, or says why there are no rows.
    networks_ : dict
        For deep and cae: by subject, in how many regions the network was `kept`, and `discarded`
        for its linear start.
    transforms_ : Transforms
        The fit as `hatools.api` takes it.

    Examples
    --------
    The methods' examples use these data too.

    >>> rng = np.random.default_rng(0)
    >>> film, training, held_out = rng.normal(size=(300, 5)), {}, {}
    >>> for name in ("ann", "bo", "cy"):
    ...     voxels = film @ rng.normal(size=(5, 20)) + rng.normal(size=(300, 20))
    ...     training[name], held_out[name] = voxels[:200], voxels[200:]
    >>> aligned = Hyperalignment().fit(training).transform(held_out)
    >>> aligned["ann"].shape, bool((aligned["ann"] * aligned["bo"]).mean() > 0.7)
    ((100, 20), True)
    """

    transforms_: Transforms

    @_with_other_options
    def __init__(
        self,
        method: str | None = None,
        *,
        features: str | None = None,
        scheme: str | None = None,
        radius: float | None = None,
        components: int | None = None,
        penalty: float | None = None,
        coordinates: Any = None,
        mesh: Any = None,
        mask: Any = None,
        rows: str | None = None,
        **options: Any,
    ) -> None:
        self.method, self.features, self.scheme, self.radius = method, features, scheme, radius
        self.components, self.penalty = components, penalty
        self.coordinates, self.mesh, self.mask, self.rows = coordinates, mesh, mask, rows
        others = signature(Hyperalignment).bind(**options)
        others.apply_defaults()
        for name in others.arguments.keys() - vars(self).keys():
            setattr(self, name, others.arguments[name])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build a template from these subjects, and align each to it.

        Parameters
        ----------
        X : list, dict or 3-D array
            For each subject, frames x columns as an array or a DataFrame; a CIFTI, NIfTI or GIFTI
            image; a `(left, right)` pair of GIFTIs; or a list or dict of such runs. Or scans.
        y : sequence, list or dict of sequences, or DataFrame, optional
            For "ldha", "sha" and "sstl": the frames' labels, for everyone or for each subject.

        Returns
        -------
        self

        Examples
        --------
        >>> model = Hyperalignment("srm", components=5).fit(training)
        >>> model.subjects_, model.template_.shape
        (['ann', 'bo', 'cy'], (200, 5))
        """
        self._fit(self._unpacker().cohort(X, _numbered).scans, y)
        return self

    def transform(self, X: Any, *, zscore: bool = True) -> Any:
        """Map subjects' data into the template's space.

        Parameters
        ----------
        X : as for `fit`
            A list has every subject, in the order of `subjects_`. A dict may have any of them.
        zscore : bool
            Z-score each column before and after, as `ha-apply` does. Turn it off for a few maps
            whose means matter: under 10 rows are refused otherwise, unless `rows` is "frames".
            Scans and images that hold maps are never z-scored.

        Returns
        -------
        The same container and kind as X
            Frames x columns, or frames x components, in float32. Images cannot hold components,
            so those come as arrays.

        Examples
        --------
        >>> model = Hyperalignment("srm", components=5).fit(training)
        >>> model.transform({"bo": held_out["bo"]})["bo"].shape
        (100, 5)
        """
        return self._apply(self._unpack(X, self._own_space), zscore=zscore)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform` the same data. Even noise agrees on them, so score other frames.

        Examples
        --------
        >>> Hyperalignment().fit_transform(training)["ann"].shape
        (200, 20)
        """
        unpacked = self._unpacker().cohort(X, _numbered)
        self._fit(unpacked.scans, y)
        return self._apply(unpacked)

    def inverse_transform(self, X: Any, *, zscore: bool = True) -> Any:
        """Map data from the template's space into each subject's own columns.

        Parameters
        ----------
        X : as for `fit`
            Rows x the template's columns or components, under the subject to map them into.
        zscore : bool
            As for `transform`.

        Returns
        -------
        The same container and kind as X

        Examples
        --------
        >>> model = Hyperalignment("srm", components=5).fit(training)
        >>> shared = model.transform(held_out)
        >>> model.inverse_transform({"ann": shared["bo"]})["ann"].shape
        (100, 20)
        """
        scans, repack = self._unpack(X, lambda subject: self._shared_space())
        if self.settings_.select_features:  # Selected columns are known only in the fit's order.
            scans = [reordered(scan, in_file_order) for scan in scans]
        return self._apply(Unpacked(scans, repack), reverse=True, zscore=zscore)

    def transfer(self, X: Any) -> Any:
        """Predict each subject's maps from the other subjects', as `ha-transfer` does.

        Parameters
        ----------
        X : list or dict
            For each subject, maps x columns, such as contrasts that the fit did not see. A dict
            may leave out those who have none.

        Returns
        -------
        list or dict of arrays
            Maps x each subject's own columns, for everyone in the fit. A subject's own maps never
            reach their prediction. `api.transfer` gives scores too, and takes several runs.

        Examples
        --------
        >>> model = Hyperalignment().fit(training)
        >>> model.transfer({name: held_out[name][:2] for name in ("ann", "bo")})["cy"].shape
        (2, 20)
        """
        scans = self._unpack(X, self._own_space, maps=True).scans
        if len({scan.run for scan in scans}) > 1:
            raise UsageError("X has several runs. Give one at a time, or use `api.transfer`.")
        results = vars(api.transfer(scans, self._fitted()))["predicted"]
        # Rows are known only by their place, so none may go missing.
        if len(results[0].frames) < max(len(scan.frames) for scan in scans):
            raise HatoolsError("X has maps that the fit was trained on. Give only the others.")
        arrays = {scan.subject: reordered(scan, in_numpy_order).load() for scan in results}
        arrays = {name: each.T if self.rows == "regions" else each for name, each in arrays.items()}
        if not isinstance(X, Mapping):
            return [arrays[name] for name in self.subjects_ if name in arrays]
        keys = {subject_key(str(key)): key for key in X}
        return {keys.get(subject_key(name), name): each for name, each in arrays.items()}

    def add(self, X: Any, y: Any = None) -> Self:
        """Align new subjects to the template. It stays as it is, and so do the others' maps.

        Parameters
        ----------
        X, y : as for `fit`
            The new subjects alone. A list's are numbered on from the last.

        Returns
        -------
        self

        Examples
        --------
        >>> model = Hyperalignment().fit({name: training[name] for name in ("ann", "bo")})
        >>> model.add({"cy": training["cy"]}).subjects_
        ['ann', 'bo', 'cy']
        """
        fitted, known = self._fitted(), self._by_subject()
        # Plain arrays are on the fit's columns, unless each subject may have columns of their own.
        own_columns = fitted.components and not has_places(fitted.space)
        placed = None if own_columns else in_numpy_order(fitted.space)
        unpacker = self._unpacker(fitted.space)
        unpacker = replace(
            unpacker, fitted=lambda _: unpacker.placement or placed, maps=self._takes_maps()
        )
        scans = unpacker.cohort(X, lambda count: _numbered(count, len(known))).scans
        if again := {scan.subject: None for scan in scans if subject_key(scan.subject) in known}:
            raise HatoolsError(
                f"the fit already has {listing(again)}. Give new subjects new names."
            )
        options = {n: v for n, v in self._options().items() if not hasattr(fitted.settings, n)}
        added = self._fitted_to(scans, y, template=fitted, **options)
        self.transforms_ = replace(fitted, subjects=fitted.subjects + added.subjects)
        return self

    def matrix(self, subject: str | int) -> Any:
        """A subject's map `W`: before any z-scoring, `aligned = data @ W.T`.

        Parameters
        ----------
        subject : str or int
            A dict's key, or a place in a list.

        Returns
        -------
        sparse array, shape (columns or components, columns)
            As `api.as_matrix` gives it. Nonlinear methods have none.

        Examples
        --------
        >>> Hyperalignment("srm", components=5).fit(training).matrix("ann").shape
        (5, 20)
        """
        fitted, own = self._fitted(), self._transform_of(str(subject))
        spaces = self._shared_space(), own.space or fitted.space
        outputs, inputs = (locate_all(in_numpy_order(space), space) for space in spaces)
        return api.as_matrix(fitted, own.subject)[outputs][:, inputs]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with any added subjects, as `ha-fit` does.

        Parameters
        ----------
        path : path
            Ending in `.h5`. It serves `load`, `ha-apply` and `ha-fit --template`.

        Examples
        --------
        >>> Hyperalignment().fit(training).save("xfm.h5")
        """
        fitted, target = self._fitted(), Path(path)
        if target.suffix not in hdf5.SUFFIXES:
            raise UsageError(f"{target}: transforms are HDF5, so name the file *.h5.")
        with atomic_file(target) as (staged, _), writing(target):
            transform_file.write(fitted, staged)
        if target.resolve() == Path(fitted.source).resolve():
            # The maps were being read from the file that has just been replaced.
            self.transforms_ = api.read_transforms(fitted.source)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file from `save` or `ha-fit`. A subject's map is read when it is used.

        Parameters
        ----------
        path : path

        Returns
        -------
        Hyperalignment
            Fitted, with the file's settings as its parameters.

        Examples
        --------
        >>> Hyperalignment("gcca", components=5).fit(training).save("xfm.h5")
        >>> model = Hyperalignment.load("xfm.h5")
        >>> model.method, model.subjects_
        ('gcca', ['ann', 'bo', 'cy'])
        """
        fitted, model = api.read_transforms(Path(path).absolute()), cls()
        settings = fitted.settings
        # A file records these even where they play no part, and a fit would refuse them there.
        idle = {"radius", "spacing"} if settings.scheme != "searchlight" else set()
        idle |= {"passes"} if settings.classic else set()
        for name in model.get_params().keys() - idle:
            if getattr(settings, name, None) != getattr(FitSettings(), name, None):
                setattr(model, name, getattr(settings, name))
        model.transforms_ = fitted
        return model

    @property
    def subjects_(self) -> list[str]:
        return [transform.subject for transform in self._fitted().subjects]

    @property
    def template_(self) -> np.ndarray | None:
        if (fitted := self._fitted()).template is None:
            return None
        return api.template_of(fitted)[:, self._outputs()]

    @property
    def settings_(self) -> FitSettings:
        return self._fitted().settings

    @property
    def validation_(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self._fitted().validation]

    @property
    def check_(self) -> list[dict[str, Any]]:
        return self._fitted().check

    @property
    def networks_(self) -> dict[str, dict[str, int]]:
        subjects = self._fitted().subjects
        return {own.subject: own.networks._asdict() for own in subjects if own.networks}

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "transforms_" in state:
            state["transforms_"] = self.transforms_.in_memory()
        return state

    def _fitted(self) -> Transforms:
        check_is_fitted(self)
        return self.transforms_

    def _by_subject(self) -> dict[str, SubjectTransform]:
        return {subject_key(own.subject): own for own in self._fitted().subjects}

    def _transform_of(self, subject: str) -> SubjectTransform:
        if (own := self._by_subject().get(subject_key(subject))) is None:
            raise HatoolsError(
                f"the fit has no subject '{subject}', only {listing(self.subjects_, 12)}. "
                "Align a new subject with `add`."
            )
        return own

    def _own_space(self, subject: str) -> Space:
        return self._transform_of(subject).space or self._fitted().space

    def _shared_space(self) -> Space:
        """What `transform` gives: components, the selected columns, or all columns."""
        fitted = self._fitted()
        if fitted.components or not fitted.settings.select_features:
            return fitted.components or fitted.space
        return some_columns(fitted.space, np.isin(np.arange(fitted.space.size), fitted.columns))

    def _outputs(self) -> np.ndarray:
        """Where the columns of an array from `transform` are among the fit's."""
        fitted = self._fitted()
        if fitted.components:
            return np.arange(fitted.components.size)
        kept = np.sort(fitted.columns) if fitted.settings.select_features else slice(None)
        shared = self._shared_space()
        return np.arange(fitted.space.size)[kept][locate_all(in_numpy_order(shared), shared)]

    def _options(self) -> dict[str, Any]:
        own = self.get_params(deep=False)
        return {name: own[name] for name in own.keys() & _FIT.legal.keys() - _FOR_READING}

    def _unpacker(self, fitted: Space | None = None) -> Unpacker:
        """Volumes are read through `mask` or, after a fit on voxels, through those."""
        placement = placement_of(self.coordinates, self.mesh, self.mask)
        voxels = fitted if placement is None or self.mask is None else in_file_order(placement)
        return Unpacker(placement, _as_mask(voxels), self.rows)

    def _takes_maps(self) -> bool:
        return self._fitted().settings.of_maps and self.rows != "frames"

    def _unpack(self, X: Any, space_of: Callable[[str], Space], maps: bool = False) -> Unpacked:
        """After the fit, its own spaces say where the columns are."""
        subjects = self.subjects_

        def everyone(count: int) -> list[str]:
            if count != len(subjects):
                raise HatoolsError(
                    f"X lists {count} subjects, and the fit has {len(subjects)}: "
                    f"{listing(subjects)}. Give some of them as a dict, by name."
                )
            return subjects

        mask = _as_mask(space_of(subjects[0]))
        unpacker = Unpacker(None, mask, self.rows, lambda name: in_numpy_order(space_of(name)))
        unpacked = replace(unpacker, maps=maps or self._takes_maps()).cohort(X, everyone)
        for subject in dict.fromkeys(scan.subject for scan in unpacked.scans):
            self._transform_of(subject)
        return unpacked

    def _apply(self, unpacked: Unpacked, **options: Any) -> Any:
        if options.get("zscore") and self.rows != "frames":
            for scan in unpacked.scans:
                if scan.in_memory and scan.kind == "series" and len(scan.frames) < _FEWEST_FRAMES:
                    raise HatoolsError(
                        f"{scan}: has only {len(scan.frames)} rows, and z-scoring each column would "
                        "leave little of them. For maps, such as contrasts, give `zscore=False`. "
                        'For so short a series, set `rows="frames"`.'
                    )
        return unpacked.repack(iter(api.apply(unpacked.scans, self._fitted(), **options)))

    def _fit(self, scans: Sequence[Scan], y: Any) -> None:
        options = self._options()
        if not has_places(scans[0].space) and self.features in (None, "response"):
            # There can be no searchlights, and profiles seldom determine one map of all columns.
            options["features"] = "response"
            if options["radius"] is None and options["spacing"] is None:
                options["scheme"] = self.scheme or "whole"
        self.transforms_ = self._fitted_to(scans, y, **options)

    def _fitted_to(self, scans: Sequence[Scan], y: Any, **options: Any) -> Transforms:
        """The subjects stay in the caller's order, which is what later lists go by."""
        fitted = api.fit(scans, labels=labels_for(y, scans), **options)
        own = {subject_key(transform.subject): transform for transform in fitted.subjects}
        order = dict.fromkeys(subject_key(scan.subject) for scan in scans)
        return replace(fitted, subjects=tuple(own[key] for key in order))


def _numbered(count: int, first: int = 0) -> list[str]:
    return [str(first + place) for place in range(count)]


def _as_mask(space: Space | None) -> Grayordinates | None:
    return space if isinstance(space, Grayordinates) and not space.on_surface.any() else None
