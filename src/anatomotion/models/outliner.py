"""The network that outlines a heart in one slice, alone or guided by the outlines of another frame."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The encoder is the front of a ResNet-18, with its usual names, so that it can start from one that saw photographs.
ENCODER_WIDTHS = (64, 64, 128, 256)
PHOTO_MEAN, PHOTO_SPREAD = 0.45, 0.225


def normalised_convolution(channels_in: int, channels_out: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, stride, 1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


def with_neighbours(stacks: Tensor) -> Tensor:
    """(..., slices, rows, columns) to (..., slices, 3, rows, columns). The end slices are their own neighbours."""
    last = stacks.shape[-3] - 1
    return stacks[..., (torch.arange(last + 1)[:, None] + torch.arange(-1, 2)).clamp(0, last), :, :]


def make_guide(frames: Tensor, moved_frames: Tensor, moved_shares: Tensor, unmoved_shares: Tensor) -> Tensor:
    """What another frame says about `frames`: its mismatch and classes once moved here, and where its wall was."""
    background = 1 - moved_shares.sum(1, keepdim=True)
    return torch.cat([(moved_frames - frames) / PHOTO_SPREAD, background, moved_shares, unmoved_shares[:, 1:2]], 1)


def soft_dice(first: Tensor, second: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Of two maps of shares. It is 1 where both are empty."""
    return (2 * (first * second).sum(axes) + 1) / ((first.square() + second.square()).sum(axes) + 1)


class _Residual(nn.Module):
    def __init__(self, channels_in: int, width: int) -> None:
        super().__init__()
        stride = width // channels_in
        self.conv1, self.bn1 = nn.Conv2d(channels_in, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(channels_in, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), True))) + self.downsample(x), True)


class Outliner(nn.Module):
    """Slices are (batch, 3, rows, columns), from `with_neighbours`. A guide of zeros is no guide."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.guide_channels = classes + 3
        stem, first, second, third = ENCODER_WIDTHS
        self.conv1, self.bn1 = nn.Conv2d(3, stem, 7, 2, 3, bias=False), nn.BatchNorm2d(stem)
        self.layer1 = nn.Sequential(_Residual(stem, first), _Residual(first, first))
        self.layer2 = nn.Sequential(_Residual(first, second), _Residual(second, second))
        self.layer3 = nn.Sequential(_Residual(second, third))
        folded = 4 * (1 + self.guide_channels)
        self.guide_early, self.guide_late = nn.Conv2d(folded, first, 3, 2, 1), nn.Conv2d(folded, widths[0], 1)
        nn.init.normal_(self.guide_early.weight, std=0.01)
        self.lateral = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(ENCODER_WIDTHS, widths, strict=False))
        self.reduce = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip([*widths[1:], third], widths, strict=True))
        self.up = nn.ModuleList(normalised_convolution(width, width) for width in widths)
        self.head = nn.Conv2d(widths[0], 4 * (classes + 1), 3, padding=1)

    def start_from_photographs(self, resnet: dict[str, Tensor]) -> None:
        """Take a ResNet-18's weights. Its three colours become the middle slice."""
        weights = {key: resnet[key] for key in self.state_dict() if key.startswith(("conv1", "bn1", "layer"))}
        weights["conv1.weight"] = F.pad(resnet["conv1.weight"].sum(1, keepdim=True), (0, 0, 0, 0, 1, 1))
        self.load_state_dict(weights, strict=False)

    def forward(self, slices: Tensor, guide: Tensor | None = None) -> Tensor:
        """Logits of the background and each class."""
        slices = (slices - PHOTO_MEAN) / PHOTO_SPREAD
        if guide is None:
            guide = slices.new_zeros(len(slices), self.guide_channels, *slices.shape[2:])
        folded = F.pixel_unshuffle(torch.cat([slices[:, 1:2], guide], 1), 2).contiguous(
            memory_format=torch.channels_last
        )
        skips = [F.relu(self.bn1(self.conv1(slices.contiguous(memory_format=torch.channels_last))), True)]
        skips.append(self.layer1(F.max_pool2d(skips[0], 3, 2, 1) + self.guide_early(folded)))
        skips.append(self.layer2(skips[1]))
        x = self.layer3(skips[2])
        for level in reversed(range(len(skips))):
            x = F.interpolate(self.reduce[level](x), scale_factor=2.0, mode="bilinear") + self.lateral[level](
                skips[level]
            )
            x = self.up[level](x if level else x + self.guide_late(folded))
        return F.pixel_shuffle(self.head(x).float().contiguous(), 2)
