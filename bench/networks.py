"""The networks among the specialists. Images are uint8, grey or with their colours last."""

from collections.abc import Callable

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

BATCH = 32
RESNET = "timm/resnet18.a1_in1k"
# The sets have 28 to 64 pixels a side. ImageNet's 224 would take three times as long.
RESNET_SIDE = 128
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
IMAGENET_SPREAD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


def pixels(images: np.ndarray) -> Tensor:
    """(n, channels, rows, columns) in [0, 1], with the channels last in memory, for speed."""
    return torch.from_numpy(images).reshape(*images.shape[:3], -1).permute(0, 3, 1, 2) / 255


@torch.inference_mode()
def in_batches(network: Callable[[Tensor], Tensor], images: np.ndarray) -> np.ndarray:
    return torch.cat([network(batch) for batch in pixels(images).split(BATCH)]).numpy()


class SmallCNN(nn.Sequential):
    """Four convolutions with batch normalisation, pooled to a 2 x 2 grid, and a linear layer."""

    def __init__(self, images: np.ndarray, n_classes: int) -> None:
        def convolution(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
            filters = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            return [filters, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

        _, channels, side, _ = pixels(images[:1]).shape
        super().__init__(
            nn.BatchNorm2d(channels, affine=False),
            *convolution(channels, 32, stride=1 if side <= 32 else 2),
            nn.MaxPool2d(2),
            *convolution(32, 64),
            nn.MaxPool2d(2),
            *convolution(64, 128),
            *convolution(128, 128),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(4 * 128, n_classes),
        )
        self.to(memory_format=torch.channels_last)

    def learn(self, images: np.ndarray, y: np.ndarray, steps: int, rate: float) -> None:
        """One cycle of AdamW. Each batch is shifted by up to a tenth of the image."""
        rows, columns = images.shape[1:3]
        shift = rows // 10
        padded, labels = functional.pad(pixels(images), [shift] * 4, "reflect"), torch.tensor(y)
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
        self.train()
        for batch in torch.randint(len(y), (steps, BATCH)):
            top, left = torch.randint(2 * shift + 1, (2,))
            shifted = padded[batch, :, top : top + rows, left : left + columns]
            optimiser.zero_grad()
            functional.cross_entropy(self(shifted), labels[batch]).backward()
            optimiser.step()
            schedule.step()

    def logits(self, images: np.ndarray) -> np.ndarray:
        return in_batches(self.eval(), images)


class ResNet18:
    """The 512 pooled features of a ResNet-18 trained on ImageNet, run from timm's weights."""

    def __init__(self) -> None:
        self.weights = load_file(hf_hub_download(RESNET, "model.safetensors"))
        for name, filters in self.weights.items():
            if filters.ndim == 4:
                self.weights[name] = filters.contiguous(memory_format=torch.channels_last)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return in_batches(self.features, images)

    def features(self, x: Tensor) -> Tensor:
        x = functional.interpolate(x, (RESNET_SIDE, RESNET_SIDE), mode="bicubic")
        x = self.layer((x - IMAGENET_MEAN) / IMAGENET_SPREAD, "conv1", "bn1", stride=2).relu_()
        x = functional.max_pool2d(x, 3, stride=2, padding=1)
        for stage in range(1, 5):
            x = self.block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
            x = self.block(x, f"layer{stage}.1", stride=1)
        return x.mean(dim=(2, 3))

    def block(self, x: Tensor, name: str, stride: int) -> Tensor:
        inner = self.layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu_()
        if stride > 1:
            x = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + self.layer(inner, f"{name}.conv2", f"{name}.bn2")).relu_()

    def layer(self, x: Tensor, convolution: str, norm: str, stride: int = 1) -> Tensor:
        filters = self.weights[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        statistics = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(self.weights[f"{norm}.{key}"] for key in statistics))
