"""Several views of one heart."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import anatomotion
from anatomotion.anatomy.heart_segments import chambers_named
from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.study import MeasuredView, combine
from anatomotion.cardiac.volumes import Discs
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.samples.echo_clip import LABELLED_FRAME, echo_clip
from cines import codes

Y, X = (np.indices((300, 300)) - np.reshape((290, 149.5), (2, 1, 1))) * 0.3


def plane(chambers, radius, gls, scale=1.0, edv_ml=100):
    """Half an ellipse, 80 mm long, that shrinks by 0.7 across and 0.85 along."""

    def discs(across, along):
        cavity, outer = ((np.hypot(X / (across + wall), Y / (along + wall)) < 1) & (Y < 0) for wall in (0, 5))
        return Discs.of(cavity, outer & ~cavity, (0.3 * scale,) * 2)

    figures = {"view": "long_axis", "chambers": chambers, "gls_percent": gls, "ef_percent": 50, "edv_ml": edv_ml}
    result = TrackResult(model="echo", notes=[], frames=2, reference_frame=0, labels={}, **figures)
    return MeasuredView(result, [discs(radius, 80), discs(radius * 0.7, 68)])


def test_two_planes_give_an_elliptic_ventricles_volume():
    study = combine({"a": plane("2ch", 20, -18), "b": plane("4ch", 30, -20), "c": plane("4ch", 30, -22)}, [])
    assert study.edv_ml == pytest.approx(2 / 3 * np.pi * 20 * 30 * 80 / 1000, rel=0.01)
    assert study.ef_percent == pytest.approx(58.35, abs=0.4)
    assert (study.gls_percent, study.sources["ef_percent"]) == (-19.5, ["b", "a"])


def test_planes_of_unknown_scale_give_an_ejection_fraction_and_no_millilitres():
    study = combine({"a": plane("2ch", 20, -18, 3, None), "b": plane("4ch", 30, -20)}, [])
    assert (study.edv_ml, study.ef_percent) == (None, pytest.approx(58.35, abs=0.4))


def test_planes_that_may_be_the_same_view_are_not_taken_for_biplane():
    study = combine({"a": plane(None, 20, -18), "b": plane(None, 30, None)}, [])
    assert (study.biplane_ef_percent, study.ef_percent, study.gls_percent) == (None, 50, -18)
    assert "no_biplane" in codes(study)


@pytest.mark.parametrize(
    ("text", "view"),
    [("p1_4CH_ED.nii.gz", "4ch"), ("A2C", "2ch"), ("cine 3-chamber", "3ch"), ("9f4c21.dcm", None), ("2ch+4ch", None)],
)
def test_a_view_is_read_from_a_name_only_where_that_is_clear(text, view):
    assert chambers_named(text) == view


def test_clips_become_a_study_with_a_folder_for_each(tmp_path):
    frames = read_cine_series([echo_clip()], None).array[[LABELLED_FRAME, 28, 4]]
    paths = [tmp_path / name for name in ("a4c.nii.gz", "a2c.nii.gz")]
    for path in paths:
        sitk.WriteImage(sitk.GetImageFromArray(frames), path)
    study = anatomotion.track(paths, tmp_path / "out", spacing_mm=1.02)

    first = json.loads((tmp_path / "out/view_1/results.json").read_bytes())
    assert [view.chambers for view in study.views.values()] == ["4ch", "2ch"]
    assert (study.biplane_edv_ml, study.biplane_ef_percent) == pytest.approx(
        (first["edv_ml"], first["ef_percent"]), abs=0.02
    )
    assert "untrained_view" in codes(study) and "Biplane" in (tmp_path / "out/report.html").read_text()
    anatomotion.track(paths[0], tmp_path / "out", overwrite=True)
    assert not (tmp_path / "out/view_2").exists()
