import pytest
import torch
from torch import nn

from trainables.compressive.layers import Doubling, Halving, folded
from trainables.compressive.networks import Codec, TaskNetwork


@pytest.mark.parametrize("kind", [Doubling, Halving])
@pytest.mark.parametrize("shape", [(1, 8, 12), (3, 6, 6), (2, 7, 4)])
def test_a_layer_gives_the_outputs_and_gradients_of_torchs_own(kind, shape):
    torch.manual_seed(0)
    layer, images = kind(shape[0], 5).double(), torch.randn(2, *shape, dtype=torch.double, requires_grad=True)
    ours, theirs = (
        (outputs, *torch.autograd.grad(outputs.sin().sum(), (images, *layer.parameters())))
        for outputs in (layer(images), kind.__base__.forward(layer, images))
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("signal", [(20, 20, 3), (24, 2), (6, 6, 6, 1)])
def test_folding_removes_batch_norm_and_changes_no_output(signal):
    torch.manual_seed(0)
    codec = Codec(signal=signal, measurement=(*[3] * len(signal[:-1]), 1), capacity="P", width=0.1, encoder_width=1)
    task = TaskNetwork(signal=signal, outputs=3, width=0.1, strided=True).build(None)
    network, signals = nn.Sequential(codec.encoder(), codec.decoder(), task), torch.randn(4, *signal)
    for _ in range(20):
        network(signals)
    before = {name: tensor.clone() for name, tensor in network.eval().state_dict().items()}
    assert "BatchNorm" not in str(folded(network))
    torch.testing.assert_close(folded(network)(signals), network(signals), atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
