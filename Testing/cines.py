"""Running `track` on arrays, and reading what it wrote."""

import SimpleITK as sitk

import anatomotion
from anatomotion.io.itk import array_to_itk


def track_arrays(folder, frames, labels, grid, names=(), **options):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{index}.nrrd" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        sitk.WriteImage(array_to_itk(frame, grid), path)
    if labels is not None:
        label_image, options["labels"] = array_to_itk(labels, grid), folder / "labels.seg.nrrd"
        for index, (value, name) in enumerate(dict(names).items()):
            label_image.SetMetaData(f"Segment{index}_LabelValue", str(value))
            label_image.SetMetaData(f"Segment{index}_Name", name)
        sitk.WriteImage(label_image, options["labels"])
    return anatomotion.track(paths, folder / "out", **options)


def written(folder, kind, frame):
    return sitk.ReadImage(folder / "out" / kind / f"frame_{frame:03d}.nii.gz")


def values(folder, kind, frame):
    return sitk.GetArrayFromImage(written(folder, kind, frame))


def resampled(labels, grid, field):
    transform = sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))
    return sitk.GetArrayFromImage(sitk.Resample(array_to_itk(labels, grid), transform, sitk.sitkNearestNeighbor))


def codes(result):
    return {note.code for note in result.notes}
