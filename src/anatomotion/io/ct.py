"""Reading a CT volume."""

from pathlib import Path

from anatomotion.core.errors import InputError
from anatomotion.core.images import Image
from anatomotion.io.dicom import is_dicom_input, read_ct_series
from anatomotion.io.files import read_image_file


def read_ct(path: Path) -> Image:
    if is_dicom_input(path):
        return read_ct_series(path)
    file = read_image_file(path)
    if file.was_colour or file.grid.dimension == 2 or min(file.grid.size) == 1:
        raise InputError(f"{path} is a {'colour' if file.was_colour else '2-D'} image, and segmenting needs a 3-D CT.")
    if len(file.frames) > 1:
        raise InputError(
            f"{path} holds {len(file.frames)} volumes, and segmenting needs one CT. For a cine, use track."
        )
    return Image(file.frames[0], file.grid)
