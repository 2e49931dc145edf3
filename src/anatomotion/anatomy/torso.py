"""The torso's structures, with the ids and names of TotalSegmentator v2's `total` task."""

ORGANS = dict(
    enumerate(
        [
            "spleen",
            "kidney_right",
            "kidney_left",
            "gallbladder",
            "liver",
            "stomach",
            "pancreas",
            "adrenal_gland_right",
            "adrenal_gland_left",
            "lung_upper_lobe_left",
            "lung_lower_lobe_left",
            "lung_upper_lobe_right",
            "lung_middle_lobe_right",
            "lung_lower_lobe_right",
            "esophagus",
            "trachea",
            "thyroid_gland",
            "small_bowel",
            "duodenum",
            "colon",
            "urinary_bladder",
            "prostate",
        ],
        start=1,
    )
)
_LEVELS = [f"{region}{n}" for region, count in (("S", 1), ("L", 5), ("T", 12), ("C", 7)) for n in range(count, 0, -1)]
VERTEBRAE = dict(enumerate(["sacrum", *(f"vertebrae_{level}" for level in _LEVELS)], start=25))
_RIB_NAMES = [f"rib_{side}_{n}" for side in ("left", "right") for n in range(1, 13)]
RIBS = dict(enumerate([*_RIB_NAMES, "sternum", "costal_cartilages"], start=92))

# TotalSegmentator has no ids for these.
EXTRA_VERTEBRAE = {118: "vertebrae_T13", 119: "vertebrae_L6"}
EXTRA_RIBS = {120: "rib_left_13", 121: "rib_right_13", 122: "rib_left_cervical", 123: "rib_right_cervical"}


def _both(*names: str) -> list[str]:
    return [f"{name}_{side}" for name in names for side in ("left", "right")]


# Learned as context and not reported. `repair` passes them through.
_CONTEXT_NAMES = [
    *("heart", "aorta", "pulmonary_vein", "brachiocephalic_trunk"),
    *reversed(_both("common_carotid_artery", "subclavian_artery")),
    *_both("brachiocephalic_vein"),
    *("atrial_appendage_left", "superior_vena_cava", "inferior_vena_cava", "portal_vein_and_splenic_vein"),
    *_both("iliac_artery", "iliac_vena", "humerus", "scapula", "clavicula", "femur", "hip"),
    "spinal_cord",
    *_both("gluteus_maximus", "gluteus_medius", "gluteus_minimus", "autochthon", "iliopsoas"),
    *("brain", "skull"),
]
CONTEXT = dict(enumerate(_both("kidney_cyst"), start=23)) | dict(enumerate(_CONTEXT_NAMES, start=51))

# The first and last id of the spine and of the ribs on each side.
SERIES = [(25, 50), (92, 103), (104, 115)]
# Structures whose outlines look alike: kidneys, adrenal glands, lobes, stomach and bowel, the spine, ribs.
_LOOK_ALIKES = [[2, 3], [8, 9], [*range(10, 15)], [6, 18, 19, 20], [*VERTEBRAE], [*range(92, 116)]]
FAMILIES = _LOOK_ALIKES + [[label] for label in ORGANS | RIBS if not any(label in alike for alike in _LOOK_ALIKES)]
GROUPS = {"organs": ORGANS, "vertebrae": VERTEBRAE, "ribs": RIBS}
STRUCTURES = ORGANS | VERTEBRAE | RIBS
NAMES = dict(sorted((STRUCTURES | CONTEXT | EXTRA_VERTEBRAE | EXTRA_RIBS).items()))
IDS = {name: label for label, name in NAMES.items()}
# What the network tells apart: background and TotalSegmentator's 117 ids.
CLASS_COUNT = 118
