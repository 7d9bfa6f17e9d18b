"""The names and colours of a parcellation's keys, as CIFTI, GIFTI and Workbench's volumes hold them."""

from colorsys import hsv_to_rgb
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np

from hatools.core.scan import LabelEntry, LabelTable, Scan
from hatools.space.atlas import NO_PARCEL

_CHANNELS = ("Red", "Green", "Blue", "Alpha")
_WORKBENCH = 30
"""The code of its extension in a NIfTI header."""
# Hues that are this share of the circle apart never repeat.
_GOLDEN = 0.618034


def table_in(parent: Element) -> LabelTable:
    return tuple(
        LabelEntry(
            int(label.attrib["Key"]),
            label.text or "",
            tuple(float(label.get(channel, 1)) for channel in _CHANNELS),
        )
        for label in parent.iter("Label")
    )


def add_table(parent: Element, table: LabelTable) -> None:
    element = SubElement(parent, "LabelTable")
    for key, name, colour in table:
        channels = dict(zip(_CHANNELS, map(str, colour), strict=True))
        SubElement(element, "Label", channels, Key=str(key)).text = name


def made_up(keys: np.ndarray, names: dict[int, str]) -> LabelTable:
    """A table for a file that has none. Workbench shows no label without a name and a colour."""
    entries = (
        LabelEntry(
            key, names.get(key) or f"LABEL_{key}", (*hsv_to_rgb(key * _GOLDEN % 1, 0.7, 0.9), 1)
        )
        for key in np.unique(keys[keys != 0]).astype(int).tolist()
    )
    return LabelEntry(0, NO_PARCEL, (1, 1, 1, 0)), *entries


def table_of_volume(header: Any) -> LabelTable:
    """The first volume's table in a nibabel header, if Workbench or we put one there."""
    for extension in getattr(header, "extensions", ()):
        if extension.get_code() == _WORKBENCH and b"<Label " in extension.content:
            return table_in(
                next(fromstring(extension.content.strip(b"\0 \r\n")).iter("LabelTable"))
            )
    return ()


def volume_extension(scan: Scan) -> Any:
    from nibabel.nifti1 import Nifti1Extension

    root = Element("CaretExtension")
    for number, (name, table) in enumerate(zip(scan.row_names, scan.label_tables, strict=True)):
        volume = SubElement(root, "VolumeInformation", Index=str(number))
        SubElement(volume, "GuiLabel").text = name
        add_table(volume, table)
        SubElement(volume, "VolumeType").text = "Label"
    return Nifti1Extension(_WORKBENCH, tostring(root) + b"\0")
