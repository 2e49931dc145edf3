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

# The first and last id of the spine and of the ribs on each side.
SERIES = [(25, 50), (92, 103), (104, 115)]
GROUPS = {"organs": ORGANS, "vertebrae": VERTEBRAE, "ribs": RIBS}
STRUCTURES = ORGANS | VERTEBRAE | RIBS
# Background and all 117 ids. Those outside STRUCTURES are learned as context and not reported.
CLASS_COUNT = 118
