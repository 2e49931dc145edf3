import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anatomotion import InputError
from anatomotion.anatomy.spine import C1, L5, RIB_ID, RIB_OF_ID, S1, SACRUM, SPINE_IDS, Spine
from anatomotion.anatomy.torso import IDS
from anatomotion.correction.anchor import Anchor
from anatomotion.correction.findings import findings
from anatomotion.correction.numbering import GIVEN_LABEL_TRUST, renumber
from skeletons import MIDDLE, STEP, VOXEL_MM, label_map, skeleton

T7, T8 = IDS["vertebrae_T7"], IDS["vertebrae_T8"]


def renumbered(array, anchor=None):
    labels = label_map(array)
    numbering = renumber(labels, None, GIVEN_LABEL_TRUST, anchor and Anchor.parse(anchor))
    return labels.array, {note.code: note.message for note in findings(numbering, set(labels.values))}


def with_usual_ribs_only(array):
    """As TotalSegmentator has them: a cervical rib is rib 1 and a 13th is rib 12."""
    table = np.arange(256, dtype=np.uint8)
    for label, (side, number) in RIB_OF_ID.items():
        table[label] = RIB_ID[side, min(max(number, 1), 12)]
    return table[array]


@pytest.mark.parametrize(
    ("options", "variant"),
    [
        ({}, None),
        ({"sway": 14}, None),
        ({"left": [n for n in range(1, 13) if n != 6]}, None),
        ({"lumbar": 6}, "6 lumbar"),
        ({"lumbar": 4}, "4 lumbar"),
        ({"thoracic": 11, "left": range(1, 12), "right": range(1, 12)}, "11 thoracic"),
        ({"thoracic": 13, "left": range(1, 14), "right": range(1, 14)}, "13 thoracic"),
        ({"left": range(1, 12), "right": range(1, 12)}, "no 12th rib on the left and right"),
        ({"left": range(1, 14)}, "a 13th rib on the left."),
        ({"right": range(13)}, "a cervical rib on the right"),
    ],
)
def test_every_bone_keeps_its_voxels_and_variants_are_named(options, variant):
    truth = skeleton(**options).array
    array, notes = renumbered(with_usual_ribs_only(truth))
    assert np.array_equal(array, truth)
    assert variant in notes["variant"] if variant else not notes


@given(st.permutations(range(L5, C1 - 1)), st.integers(-2, 2))
def test_any_shuffle_of_a_whole_spine_is_undone(shuffled, rib_shift):
    truth, table = skeleton().array, np.arange(256, dtype=np.uint8)
    table[L5 : C1 - 1] = shuffled
    for number in range(1, 13):
        table[RIB_ID["left", number]] = RIB_ID["left", min(max(number + rib_shift, 1), 12)]
    assert np.array_equal(renumbered(table[truth])[0], truth)


def test_a_missing_vertebra_is_counted_and_not_invented():
    truth = skeleton().array
    truth[truth == T8] = 0
    array, notes = renumbered(truth)
    assert np.array_equal(array, truth)
    assert "Nothing was found of T8" in notes["numbering_uncertain"]


@pytest.fixture
def chest():
    """T10 to T4, with no landmark."""
    return skeleton().array[10 * STEP - 1 : 17 * STEP]


def test_no_landmark_makes_the_numbering_uncertain(chest):
    array, notes = renumbered(chest)
    assert np.array_equal(array, chest) and "numbering_uncertain" in notes


def test_ribs_that_do_not_reach_the_spine_are_numbered_without_a_gap():
    truth = skeleton().array
    truth[:, 30:][np.isin(truth[:, 30:], [RIB_ID["left", n] for n in range(1, 10)])] = 0
    array = np.where(truth == RIB_ID["left", 9], RIB_ID["left", 8], truth)
    array[truth == RIB_ID["left", 8]] = RIB_ID["left", 7]
    assert np.array_equal(renumbered(array)[0], truth)


def test_only_a_landmark_or_an_anchor_makes_a_number_sure(chest):
    guessed, anchored = (renumber(label_map(chest), None, GIVEN_LABEL_TRUST, a) for a in (None, Anchor(T8, T8)))
    assert max(guessed.certainty.values()) < 0.9 < anchored.certainty[T8]


@pytest.mark.parametrize(
    "anchor",
    [
        "T7=T8",
        " t7 = vertebrae_T8",
        "top=T5",
        "bottom=T11",
        f"L{MIDDLE * VOXEL_MM}, P 126, S84=T8",
        "(A-126 S84 R-180)=T8",
    ],
)
def test_one_anchor_renumbers_vertebrae_and_ribs(chest, anchor):
    array, notes = renumbered(chest, anchor)
    vertebrae, ribs = np.isin(chest, SPINE_IDS), np.isin(chest, list(RIB_OF_ID))
    assert np.array_equal(array[vertebrae], chest[vertebrae] - 1)
    assert np.array_equal(array[ribs], chest[ribs] + 1)
    assert not notes


@pytest.mark.parametrize(
    ("anchor", "cause"),
    [
        ("T8", "not understood"),
        ("T7=T14", "not understood"),
        ("1,2,3=T8", "not understood"),
        ("R1,L2,S3=T8", "not understood"),
        ("L2=L1", "no single vertebra"),
        ("R180,P126,S84=T8", "not in a vertebra"),
        ("bottom=C3", "no room"),
    ],
)
def test_an_anchor_that_cannot_hold_is_refused(chest, anchor, cause):
    with pytest.raises(InputError, match=cause):
        renumbered(chest, anchor)


def test_an_anchor_that_contradicts_the_sacrum_is_obeyed_and_doubted():
    lumbar = skeleton().array[: 7 * STEP]
    array, notes = renumbered(lumbar, "L5=L2")
    assert (array[lumbar == L5] == IDS["vertebrae_L2"]).all()
    assert "sits on the sacrum" in notes["numbering_uncertain"]


def test_a_sacrum_that_includes_s1_gains_no_level():
    truth = skeleton().array
    truth[truth == S1] = SACRUM
    assert np.array_equal(renumbered(truth)[0], truth)


def test_two_vertebrae_under_one_name_make_the_numbering_uncertain():
    array = skeleton().array
    array[array == T7] = T8
    assert "numbering_uncertain" in renumbered(array)[1]


def test_the_rib_of_each_vertebra():
    assert [Spine(12, 5).rib_number(IDS[f"vertebrae_{n}"]) for n in ("C6", "C7", "T1", "T12", "L1", "L2")] == [
        None, 0, 1, 12, 13, None,
    ]  # fmt: skip
