"""Time and peak memory of whole commands, beside peers in the same run.

python benchmarks/speed.py DATA    (needs the `benchmark` extra)
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import itk
import numpy as np
import SimpleITK as sitk
import torch
from monai.networks.nets import SegResNet

import anatomotion
from accuracy import unpack_sunnybrook
from anatomotion.io.dicom import read_cine_series

LARGE_SIZE, LARGE_MM = (512, 512, 397), (430, 430, 595)
PEER_PATCH, PEER_MM = 96, 3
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


@torch.inference_mode()
def whole_body_network_seconds(extent_mm):
    """MONAI's whole-body bundle at 3 mm with random weights: forward passes alone, with no overlap between patches."""
    network = SegResNet(init_filters=32, out_channels=105, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1)).eval()
    patch = torch.zeros(1, 1, *[PEER_PATCH] * 3)
    patches = math.prod(math.ceil(mm / PEER_MM / PEER_PATCH) for mm in extent_mm)
    return patches * min(seconds(lambda: network(patch)) for _ in range(3))


def segment(data, folder):
    small = data / "ct" / "torso" / "tsexample_abdomen_ct.nii.gz"
    scan = sitk.DICOMOrient(sitk.ReadImage(small), "LPS")
    spacing = np.divide(LARGE_MM, LARGE_SIZE)
    # The small scan, repeated along the body and given noise so that it compresses as real scans do.
    tall = sitk.GetImageFromArray(np.tile(sitk.GetArrayFromImage(scan), (2, 1, 1)))
    tall.SetSpacing(scan.GetSpacing())
    large = sitk.Resample(tall, LARGE_SIZE, outputOrigin=(-30, -60, 0), outputSpacing=spacing, defaultPixelValue=-1000)
    sitk.WriteImage(sitk.AdditiveGaussianNoise(large, 10, seed=1), folder / "large.nii.gz")
    for path, image in ((small, scan), (folder / "large.nii.gz", large)):
        peer = whole_body_network_seconds(np.multiply(image.GetSize(), image.GetSpacing()))
        warm = seconds(lambda path=path: anatomotion.segment(path, folder / path.stem[:5]))
        report(f"segment {image.GetSize()}", command("segment", path), warm, {"MONAI whole-body network alone": peer})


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
    report(f"track {frames.shape}", whole, warm, tracking_peers(pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(f"{os.cpu_count()} cores, {torch.get_num_threads()} threads")
    anatomotion.segment  # noqa: B018  (imports it, outside the timings)
    with tempfile.TemporaryDirectory() as scratch:
        segment(data, Path(scratch))
        track(data, Path(scratch))
