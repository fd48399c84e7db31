from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from trainables.compressive.layers import folded
from trainables.compressive.winograd import Winograd, tiled


@pytest.mark.parametrize("sides", [(1, 1), (3, 3), (4, 4), (6, 6), (9, 7), (5, 16), (13, 2)])
def test_tiles_give_the_outputs_and_gradients_of_a_convolution(sides):
    torch.manual_seed(0)
    given = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in ((2, 3, *sides), (5, 3, 3, 3), 5)]
    ours, theirs = (
        (outputs, *torch.autograd.grad(outputs.sin().sum(), given))
        for outputs in (tiled(*given), functional.conv2d(*given, padding=1))
    )
    torch.testing.assert_close(ours, theirs)


def test_float32_loses_little():
    torch.manual_seed(0)
    images, weight = torch.randn(2, 192, 16, 16).relu(), torch.randn(192, 192, 3, 3)
    exact = functional.conv2d(images.double(), weight.double(), padding=1)
    assert (tiled(images, weight) - exact).abs().max() < 5e-5 * exact.std()


@patch("torch.backends.cpu.get_cpu_capability", lambda: "AVX2")
def test_a_wide_layer_multiplies_less_in_float32_training_and_when_folded():
    layer, images = Winograd(96, 96), torch.randn(16, 96, 8, 8)

    def operations(network):
        with FlopCounterMode(display=False) as counter:
            network(images)
        return counter.get_total_flops()

    usual = operations(nn.Conv2d(96, 96, 3, padding=1))
    assert operations(layer) < usual / 2
    with torch.autocast("cpu"):
        assert operations(layer) == usual
    assert operations(folded(nn.Sequential(layer, nn.BatchNorm2d(96)))) < usual / 2
    assert operations(layer.eval()) == usual
