"""Files as users have them give the same arrays and geometry as clean ones."""

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from anatomotion import InputError
from anatomotion.io.cine import read_cine
from anatomotion.io.ct import read_ct
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.io.itk import array_to_itk
from anatomotion.samples.echo_clip import echo_clip, echo_labels
from dicom_files import write_dicom
from geometry import oblique

GRID = oblique((12, 10, 5), (0.8, 1.1, 7))
FRAMES = np.random.default_rng(0).integers(-900, 900, (3, *GRID.shape)).astype(np.int16)
LABELS = (FRAMES[0] > 300).astype(np.uint8)


@pytest.fixture
def labels(tmp_path):
    sitk.WriteImage(array_to_itk(LABELS, GRID), tmp_path / "labels.nii.gz")
    return tmp_path / "labels.nii.gz"


@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz", "CT.NII.GZ", "ct.nrrd", "ct.mha", "Müller scan.v2.nii.gz"])
def test_ct_formats_agree(tmp_path, name):
    sitk.WriteImage(array_to_itk(FRAMES[0], GRID), tmp_path / name.lower())
    image = read_ct((tmp_path / name.lower()).rename(tmp_path / name))
    assert np.array_equal(image.array, FRAMES[0]) and image.grid.matches(GRID)


def test_a_nifti_is_not_mixed_up_with_its_uncompressed_namesake(tmp_path):
    for frame, name in zip(FRAMES, ("ct.nii.gz", "ct.nii"), strict=False):
        sitk.WriteImage(array_to_itk(frame, GRID), tmp_path / name)
    assert np.array_equal(read_ct(tmp_path / "ct.nii.gz").array, FRAMES[0])


def test_nifti_scaling_byte_order_and_a_spare_time_axis(tmp_path):
    image = nibabel.Nifti1Image(
        (FRAMES[0].T[..., None] + 1024).astype(">i2"), np.eye(4), nibabel.Nifti1Header(endianness=">"), dtype=">i2"
    )
    image.header.set_slope_inter(1, -1024)
    image.to_filename(tmp_path / "ct.nii")
    assert np.array_equal(read_ct(tmp_path / "ct.nii").array, FRAMES[0])


def test_a_dicom_series_is_ordered_by_position_not_by_name(tmp_path):
    write_dicom(tmp_path, FRAMES[:1], GRID, "CT")
    (tmp_path / "notes.txt").write_text("not an image")
    image = read_ct(tmp_path)
    assert np.array_equal(image.array, FRAMES[0]) and image.grid.matches(GRID)


def test_a_dicom_cine_with_a_series_per_slice_is_one_sequence(tmp_path, labels):
    write_dicom(tmp_path / "study", FRAMES, GRID, "MR", series_per_slice=True)
    sequence, _ = read_cine([tmp_path / "study"], labels, 0, None, [])
    assert np.array_equal(sequence.array, FRAMES) and sequence.grid.matches(GRID)


def test_a_study_with_two_views_lists_them_and_takes_a_choice(tmp_path):
    write_dicom(tmp_path / "a", FRAMES, GRID, "MR")
    write_dicom(tmp_path / "b", FRAMES[:, :1], oblique((12, 10, 1), (1, 1, 8), (0, 70, 0)), "MR", first_series=9)
    with pytest.raises(InputError, match="view 1: series 1 with 15 images; view 2: series 9 with 3 images"):
        read_cine_series([tmp_path], None)
    assert np.array_equal(read_cine_series([tmp_path], [9]).array, FRAMES[:, :1])


@pytest.mark.parametrize("name", ["cine.nii.gz", "cine.nrrd"])
def test_a_4d_file_is_a_sequence(tmp_path, labels, name):
    sitk.WriteImage(sitk.JoinSeries([array_to_itk(frame, GRID) for frame in FRAMES]), tmp_path / name)
    sequence, label_map = read_cine([tmp_path / name], labels, 0, None, [])
    assert np.array_equal(sequence.array, FRAMES) and sequence.grid.matches(GRID)
    assert np.array_equal(label_map.array, LABELS)


def test_a_slicer_sequence_of_three_frames_is_not_taken_for_colour(tmp_path, labels):
    frames = FRAMES.astype(np.uint8)
    image = array_to_itk(np.moveaxis(frames, 0, -1), GRID)
    image.SetMetaData("axis 0 index type", "numeric")
    sitk.WriteImage(image, tmp_path / "cine.seq.nrrd")
    assert np.array_equal(read_cine([tmp_path / "cine.seq.nrrd"], labels, 0, None, [])[0].array, frames)


def test_flipped_labels_are_matched_by_position(tmp_path, labels):
    sitk.WriteImage(sitk.JoinSeries([array_to_itk(frame, GRID) for frame in FRAMES]), tmp_path / "cine.nrrd")
    sitk.WriteImage(sitk.Flip(sitk.ReadImage(labels), (True, False, True)), labels)
    assert np.array_equal(read_cine([tmp_path / "cine.nrrd"], labels, 0, None, [])[1].array, LABELS)


def test_labels_cropped_to_their_extent_are_matched_by_position(tmp_path, labels):
    sitk.WriteImage(sitk.JoinSeries([array_to_itk(frame, GRID) for frame in FRAMES]), tmp_path / "cine.nrrd")
    sitk.WriteImage(sitk.ReadImage(labels)[2:, 3:, 1:4], labels)
    expected = np.pad(LABELS[1:4, 3:, 2:], [(1, 1), (3, 0), (2, 0)])
    assert np.array_equal(read_cine([tmp_path / "cine.nrrd"], labels, 0, None, [])[1].array, expected)


@pytest.mark.parametrize("every_frame_labelled", [False, True])
def test_the_third_axis_of_an_echo_is_time(tmp_path, every_frame_labelled):
    frames, outline = read_cine_series([echo_clip()], None).array[:5], echo_labels().array
    for name, array in (
        ("clip", frames),
        ("labels", np.stack([outline * (t == 2) for t in range(5)]) if every_frame_labelled else outline),
    ):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing((0.9, 0.9, 1))
        sitk.WriteImage(image, tmp_path / f"{name}.nii.gz")
    sequence, label_map = read_cine([tmp_path / "clip.nii.gz"], tmp_path / "labels.nii.gz", 2, None, [])
    assert np.array_equal(sequence.array, frames) and sequence.calibrated
    assert np.array_equal(label_map.array, outline)


def test_an_ultrasound_region_inside_the_picture_calibrates_it(tmp_path):
    clip = pydicom.dcmread(echo_clip())
    region = clip.SequenceOfUltrasoundRegions[0]
    region.RegionLocationMaxX1, region.RegionLocationMaxY1, region.PhysicalDeltaY = 300, 200, 0.07
    clip.save_as(tmp_path / "clip.dcm")
    sequence = read_cine_series([tmp_path / "clip.dcm"], None)
    assert sequence.calibrated and sequence.grid.spacing_mm == pytest.approx((0.5105, 0.7), abs=1e-4)
