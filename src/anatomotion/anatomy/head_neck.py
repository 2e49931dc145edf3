"""The organs at risk of head-and-neck radiotherapy, with OpenKBP's ids."""

STRUCTURES = {
    1: "brainstem",
    2: "spinal_cord",
    3: "parotid_gland_right",
    4: "parotid_gland_left",
    5: "larynx",
    6: "esophagus",
    7: "mandible",
}
