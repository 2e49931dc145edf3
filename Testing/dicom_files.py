"""Small DICOM series for tests."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, MRImageStorage, generate_uid


def write_dicom(folder, frames, grid, modality, series_per_slice=False, first_series=1):
    """One file per frame and slice, with names in no useful order. Returns their paths by (frame, slice)."""
    folder.mkdir(exist_ok=True)
    names = iter(np.random.default_rng(0).permutation(1000))
    paths = {}
    for frame, z in np.ndindex(frames.shape[:2]):
        image = pydicom.Dataset()
        image.set_pixel_data((frames[frame, z] + 1024).astype(np.uint16), "MONOCHROME2", 16)
        image.SOPClassUID = CTImageStorage if modality == "CT" else MRImageStorage
        image.Modality, image.PatientName = modality, "Secret^Name"
        image.SeriesNumber = first_series + z * series_per_slice
        image.SeriesInstanceUID = generate_uid(entropy_srcs=[str(image.SeriesNumber)])
        image.RescaleSlope, image.RescaleIntercept = 1, -1024
        image.TriggerTime = frame * (40 + z)
        image.ImagePositionPatient = grid.to_mm((0, 0, z)).round(4).tolist()
        image.ImageOrientationPatient = grid.axes.T[:2].ravel().round(7).tolist()
        image.PixelSpacing = list(grid.spacing_mm[1::-1])
        paths[frame, z] = folder / f"IM{next(names)}"
        image.save_as(paths[frame, z], enforce_file_format=True)
    return paths
