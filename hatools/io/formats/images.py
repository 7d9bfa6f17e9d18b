"""The images that a subject saw: one array, or a folder of picture files."""

from dataclasses import dataclass, field
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np

from hatools.core.scan import Scan
from hatools.errors import HatoolsError
from hatools.io.disk.files import reading
from hatools.io.metadata.naming import file_for
from hatools.names import natural_order

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_LARGEST_SIDE = 256
"""Every pixel is an output of the reconstruction, so its memory grows with the side's square."""


@dataclass(frozen=True)
class ImageFiles:
    pattern: str
    files: list[Path] = field(default_factory=list)
    """Those read so far."""

    def __call__(self, scan: Scan) -> np.ndarray:
        """Trials x height x width x channels, from 0 to 1."""
        self.files.append(path := file_for(self.pattern, scan))
        with reading(path, "images"):
            images = _shaped(self._folder(path) if path.is_dir() else np.load(path), path)
        low, high = images.min(), images.max()
        top = 1 if images.dtype.kind == "b" or (images.dtype.kind == "f" and high <= 1) else 255
        if not 0 <= low <= high <= top:
            raise HatoolsError(
                f"{path}: has values from {low:g} to {high:g}; expected 0 to 1, or 0 to 255."
            )
        # Whole numbers that are all 0 or 1 are black and white.
        return images.astype(np.float32) / (top if high > 1 else 1)

    def _folder(self, folder: Path) -> np.ndarray:
        from PIL import Image

        paths = [p for p in folder.iterdir() if p.suffix.lower() in _PICTURES and p.name[0] != "."]
        pictures = []
        for path in sorted(paths, key=lambda path: natural_order(path.name)):
            self.files.append(path)
            with reading(path, "a picture"), Image.open(path) as picture:
                _check_size(picture.size, path)
                pictures.append(_in_colour(picture, path))
            if pictures[-1].shape != pictures[0].shape:
                raise HatoolsError(f"{path}: is not the size of the pictures before it.")
        if not pictures:
            raise HatoolsError(f"{folder}: holds no pictures.")
        images = np.array(pictures)
        return images if np.ptp(images, axis=3).any() else images[..., :1]


def _in_colour(picture: Any, path: Path) -> np.ndarray:
    """Height x width x 3, from 0 to 255. Pillow would clip a picture of more than 8 bits."""
    if picture.mode.startswith("I;16"):
        return np.dstack([np.rint(np.asarray(picture) / 257).astype(np.uint8)] * 3)
    if picture.mode in ("I", "F"):
        raise HatoolsError(
            f"{path}: has 32-bit values, whose range is unknown. Save it with 8 bits."
        )
    return np.asarray(picture.convert("RGB"))


def _shaped(images: np.ndarray, path: Path) -> np.ndarray:
    if images.ndim == 2 and (side := isqrt(images.shape[1])) ** 2 == images.shape[1]:
        images = images.reshape(-1, side, side)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[3] not in (1, 3) or not images.size:
        raise HatoolsError(
            f"{path}: has shape {images.shape}; expected trials x height x width [x 3]."
        )
    _check_size(images.shape[1:3], path)
    return images


def _check_size(sides: tuple[int, ...], path: Path) -> None:
    if max(sides) > _LARGEST_SIDE:
        raise HatoolsError(
            f"{path}: has images of {max(sides)} pixels a side. Scale them to {_LARGEST_SIDE} or less."
        )
