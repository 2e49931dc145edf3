import numpy as np
import pytest

from anatomotion.anatomy.torso import IDS, NAMES
from anatomotion.correction.islands import remove_islands
from skeletons import label_map

MAIN = np.s_[5:15, 5:15, 5:15]


def cleaned(array):
    labels = label_map(array)
    remove_islands(labels, set(NAMES))
    return labels.array


@pytest.mark.parametrize(
    ("name", "main", "piece", "stays"),
    [
        pytest.param("spleen", MAIN, np.s_[40:44, 40:44, 40:44], False, id="stray organ"),
        pytest.param("vertebrae_L1", MAIN, np.s_[40:43, 40:43, 40:43], False, id="stray bone"),
        pytest.param("vertebrae_L1", MAIN, np.s_[:3, 40:43, 40:43], False, id="stray at the edge"),
        pytest.param("rib_left_5", MAIN, np.s_[40:44, 40:44, 40:44], False, id="stray rib"),
        pytest.param("colon", MAIN, np.s_[5:10, 5:10, 25:30], True, id="loop of bowel"),
        pytest.param("colon", np.s_[:9, 5:15, 5:15], np.s_[:2, 50:54, 50:54], True, id="bowel back in the scan"),
        pytest.param("rib_left_5", np.s_[5:8, 5:8, :20], np.s_[5:8, 50:53, :3], True, id="rib back in the scan"),
        pytest.param("rib_left_5", np.s_[5:8, 5:8, 5:30], np.s_[6:9, 6:9, 32:35], True, id="fracture"),
        pytest.param(
            "rib_left_5", np.s_[5:8, 5:8, 5:30], np.s_[5:8, 40:43, 10:25], True, id="beyond the scanned circle"
        ),
        pytest.param("vertebrae_L1", MAIN, np.s_[5:10, 20:26, 8:12], True, id="beside an implant"),
        pytest.param("costal_cartilages", MAIN, np.s_[20:22, 5:7, 25:30], True, id="another cartilage"),
    ],
)
def test_true_pieces_stay_and_strays_go(name, main, piece, stays):
    array = np.zeros((60, 60, 60), np.uint8)
    array[main] = array[piece] = IDS[name]
    result = cleaned(array)
    assert result[main].all()
    assert result[piece].all() if stays else not result[piece].any()


def test_a_stray_inside_another_organ_becomes_that_organ_and_leaves_no_hole():
    array = np.zeros((60, 60, 60), np.uint8)
    array[MAIN], array[30:50, 30:50, 30:50] = IDS["spleen"], IDS["liver"]
    expected = array.copy()
    array[38:41, 38:41, 38:41] = IDS["spleen"]
    assert np.array_equal(cleaned(array), expected)


def test_a_piece_cut_by_the_scans_end_stays_in_a_padded_map_too():
    array = np.zeros((60, 60, 60), np.uint8)
    array[20:29, 5:15, 5:15] = array[20:22, 50:54, 50:54] = IDS["colon"]
    assert np.array_equal(cleaned(array), array)
