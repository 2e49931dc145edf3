"""Time and peak memory of whole commands, beside peers in the same run.

python benchmarks/speed.py DATA [segment] [repair] [track]    (needs the `benchmark` extra)
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import itk
import numpy as np
import SimpleITK as sitk
import torch
from monai.networks.nets import DynUNet, SegResNet

import anatomotion
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.samples.echo_clip import echo_clip
from cine_accuracy import unpack_sunnybrook

LARGE_SIZE, LARGE_MM = (512, 512, 397), (430, 430, 595)
ELASTIX_PAIRS = 5
# Started afresh, because a child of this process would count our memory as its own.
MEASURED_COMMAND = """
import sys
from anatomotion.cli.commands import main
assert main(sys.argv[1:]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def command(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        line = [sys.executable, "-c", MEASURED_COMMAND, *map(str, arguments), "-o", folder]
        peak_kib = int(subprocess.run(line, check=True, capture_output=True, text=True).stdout.split()[-1])
    return time.perf_counter() - started, peak_kib / 2**20


def report(name, whole, warm, peers):
    print(f"{name}: command {whole[0]:.1f} s, {whole[1]:.1f} GiB; Python call, already imported, {warm:.1f} s")
    for peer, peer_seconds in peers.items():
        print(f"    {peer}: {peer_seconds:.1f} s, which is {peer_seconds / whole[0]:.2f} times the command", flush=True)


def nnunet(widths, classes):
    """The shape of TotalSegmentator's networks."""
    strides = [1] + [2] * (len(widths) - 1)
    return DynUNet(3, 1, classes, [3] * len(widths), strides, strides[1:], widths)


def ct_peers():
    """By name and our mode: network, patch, spacing and how many such networks run."""
    whole_body = SegResNet(init_filters=32, out_channels=105, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1))
    return {
        ("MONAI whole-body", "fast"): (whole_body, (96, 96, 96), 3, 1),
        ("TotalSegmentator fast", "fast"): (nnunet([32, 64, 128, 256, 320], 118), (112, 112, 128), 3, 1),
        ("TotalSegmentator", "fine"): (nnunet([32, 64, 128, 256, 320, 320], 27), (128, 128, 128), 1.5, 3),
    }


@torch.inference_mode()
def network_seconds(extents_mm, network, patch, mm, networks):
    """Forward passes alone, with random weights: one patch's time, times the fewest that cover each extent."""
    each = min(seconds(lambda: network.eval()(torch.zeros(1, 1, *patch))) for _ in range(2))
    return each * networks * np.ceil(np.divide(extents_mm, mm) / patch).prod(1)


def segment(data, folder):
    small = data / "ct" / "torso" / "tsexample_abdomen_ct.nii.gz"
    scan = sitk.DICOMOrient(sitk.ReadImage(small), "LPS")
    spacing = np.divide(LARGE_MM, LARGE_SIZE)
    # The small scan, repeated along the body and given noise so that it compresses as real scans do.
    tall = sitk.GetImageFromArray(np.tile(sitk.GetArrayFromImage(scan), (2, 1, 1)))
    tall.SetSpacing(scan.GetSpacing())
    large = sitk.Resample(tall, LARGE_SIZE, outputOrigin=(-30, -60, 0), outputSpacing=spacing, defaultPixelValue=-1000)
    sitk.WriteImage(sitk.AdditiveGaussianNoise(large, 10, seed=1), folder / "large.nii.gz")
    scans = {small: scan, folder / "large.nii.gz": large}
    extents_mm = [np.multiply(image.GetSize(), image.GetSpacing()) for image in scans.values()]
    peers = {key: network_seconds(extents_mm, *peer) for key, peer in ct_peers().items()}
    for (index, (path, image)), mode in product(enumerate(scans.items()), ("fast", "fine")):
        warm = seconds(partial(anatomotion.segment, path, folder / "ct", fast=mode == "fast", overwrite=True))
        whole = command("segment", path, *["--fast"] * (mode == "fast"))
        own = {f"{name}, networks alone": times[index] for (name, against), times in peers.items() if against == mode}
        report(f"segment, {mode}, {image.GetSize()}", whole, warm, own)


def repair(data, folder):
    """No peer does this. Each result is then renumbered from an anchor."""
    for case in ("ts_s0327_v1model", "autopet_01140d52d8_v1model"):
        path, result = data / "ct" / "faulty" / f"{case}_labels.nii.gz", folder / case
        warm = seconds(partial(anatomotion.repair, path, result))
        report(f"repair {sitk.ReadImage(path).GetSize()}", command("repair", path), warm, {})
        warm = seconds(partial(anatomotion.repair, result, folder / "anchored", anchor="L1=L2", overwrite=True))
        report("its anchor", command("repair", result, "--anchor", "L1=L2"), warm, {})


def tracking_peers(pairs):
    """Registrations alone, of (moving, fixed) slices. Elastix is timed on a few and scaled up."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    bytes_ = [[(255 * image / image.max()).astype(np.uint8) for image in pair] for pair in pairs]
    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline", 3, pairs[0][0].shape[0] / 40))

    def elastix(moving, fixed):
        images = (itk.image_from_array(image.astype(np.float32)) for image in (fixed, moving))
        itk.elastix_registration_method(*images, parameter_object=settings)

    elastix(*pairs[0])
    sample = pairs[:: max(1, len(pairs) // ELASTIX_PAIRS)]
    return {
        "Elastix registrations alone": seconds(lambda: [elastix(*pair) for pair in sample]) * len(pairs) / len(sample),
        "OpenCV DIS flows alone": seconds(lambda: [flow.calc(fixed, moving, None) for moving, fixed in bytes_]),
    }


def track(data, folder):
    dicom, labels, ed, _, _ = unpack_sunnybrook(data / "cardiac" / "sunnybrook" / "SCD0000101.zip", folder)
    frames = read_cine_series([dicom], None).array
    pairs = [pair for frame in np.delete(frames, ed, 0) for pair in zip(frames[ed], frame, strict=True)]
    job = anatomotion.track
    warm = seconds(lambda: job(dicom, folder / "cine", labels=labels, reference=ed))
    whole = command("track", dicom, "--labels", labels, "--reference", ed)
    peers = tracking_peers(pairs)
    report(f"track {frames.shape}", whole, warm, peers)
    report("with no labels", command("track", dicom), seconds(lambda: job(dicom, folder / "unaided")), peers)
    report("an echo clip", command("track", echo_clip()), seconds(lambda: job(echo_clip(), folder / "echo")), {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    jobs = {job.__name__: job for job in (segment, repair, track)}
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {torch.get_num_threads()} threads")
    anatomotion.segment  # noqa: B018  (imports it, outside the timings)
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            jobs[job](options.data, Path(scratch))
