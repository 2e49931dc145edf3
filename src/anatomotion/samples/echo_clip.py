"""The real apical four-chamber clip that pydicom ships, with a model-labelled outline of one frame."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydicom.data import get_testdata_file
from scipy import ndimage

from anatomotion.core.grid import Grid
from anatomotion.core.images import LabelMap

LABELLED_FRAME = 21
SIZE = (320, 240)
# (column, row) from the septal hinge of the mitral valve, over the apex, to the lateral hinge.
ENDOCARDIUM = [
    (166, 144), (161, 128), (157, 110), (155, 92), (157, 76), (163, 64), (173, 58),
    (185, 61), (195, 71), (202, 86), (206, 103), (206, 120), (202, 137),
]  # fmt: skip
WALL_PIXELS = 8.5
LEFT_VENTRICLE, MYOCARDIUM = 1, 2


def echo_clip() -> Path:
    return Path(str(get_testdata_file("examples_ybr_color.dcm", download=False)))


def echo_labels() -> LabelMap:
    canvas = Image.new("1", SIZE)
    ImageDraw.Draw(canvas).polygon(ENDOCARDIUM, fill=1)
    cavity = np.array(canvas)
    (septal_x, septal_y), (lateral_x, lateral_y) = ENDOCARDIUM[0], ENDOCARDIUM[-1]
    rows, columns = np.indices(cavity.shape)
    above_valve = rows < septal_y + (columns - septal_x) * (lateral_y - septal_y) / (lateral_x - septal_x) - 1
    wall = (ndimage.distance_transform_edt(~cavity) <= WALL_PIXELS) & above_valve
    return LabelMap(
        np.select([cavity, wall], [LEFT_VENTRICLE, MYOCARDIUM]).astype(np.uint8), Grid.axis_aligned(SIZE, (1, 1))
    )
