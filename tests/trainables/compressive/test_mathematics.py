import math
from functools import reduce

import numpy as np
import pytest
import tensorly
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorly.decomposition import partial_tucker
from torch import nn
from torch.distributions import Categorical, kl_divergence

from trainables.compressive.deployment import neighbour_accuracy, quantised
from trainables.compressive.measurement import shape_of, shapes_under, spelt
from trainables.compressive.multilinear import Multilinear, hosvd
from trainables.compressive.networks import Codec, TaskNetwork
from trainables.errors import InputError
from trainables.loop import size
from trainables.tasks import Classification, Regression

modes = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=4)


@given(modes)
def test_sensing_equals_the_kronecker_form(sides):
    source, target = zip(*sides, strict=True)
    torch.manual_seed(0)
    sensor, signals = Multilinear(source, target), torch.randn(3, *source)
    kronecker = reduce(np.kron, [factor.detach().numpy() for factor in sensor.factors])
    expected = signals.flatten(1).numpy() @ kronecker.T
    np.testing.assert_allclose(sensor(signals).detach().flatten(1), expected, atol=1e-5)


def test_hosvd_matches_tensorly():
    signals = torch.rand(40, 7, 6, 3, generator=torch.Generator().manual_seed(0))
    (_, expected), _ = partial_tucker(tensorly.tensor(signals.double().numpy()), [3, 4, 2], [1, 2, 3], n_iter_max=0)
    for ours, theirs in zip(hosvd(signals.split(16), (3, 4, 2)), expected, strict=True):
        np.testing.assert_allclose(np.abs(ours.numpy() @ theirs), np.eye(len(ours)), atol=1e-5)


def test_classification_losses_match_torch_distributions():
    torch.manual_seed(0)
    student, teacher, labels = 3 * torch.randn(9, 5), 3 * torch.randn(9, 5), torch.randint(5, (9,))
    s, t = Categorical(logits=student), Categorical(logits=teacher)
    task = Classification()
    torch.testing.assert_close(task.distillation(student, teacher), (kl_divergence(s, t) + kl_divergence(t, s)).mean())
    torch.testing.assert_close(task.loss(student, labels), -s.log_prob(labels).mean())


def test_outputs_that_are_not_finite_have_no_accuracy():
    assert math.isnan(Classification().score(torch.full((4, 2), math.nan), torch.zeros(4, dtype=torch.long)))


@pytest.mark.parametrize(("squared", "expected"), [(True, (0.25 + 4) / 2), (False, (0.5 + 2) / 2)])
def test_regression_measures_both_terms_in_deviations_and_scores_in_own_units(squared, expected):
    task = Regression(torch.zeros(1), torch.tensor([2.0]), squared)
    outputs, targets = torch.tensor([[1.0], [0.0]]), torch.tensor([[0.0], [4.0]])
    assert task.loss(outputs, targets) == task.distillation(outputs, targets) == pytest.approx(expected)
    assert task.score(outputs, targets) == pytest.approx(math.sqrt(17 / 2))


def widths(network):
    kinds = {nn.Conv2d: lambda m: m.out_channels, nn.MaxPool2d: lambda m: "pool"}
    kinds[nn.ConvTranspose2d] = lambda m: f"up{m.out_channels}"
    return [shown(module) for module in network.modules() for kind, shown in kinds.items() if isinstance(module, kind)]


@pytest.mark.parametrize(
    ("measurement", "capacity", "encoder", "decoder"),
    [
        ((6, 6, 1), "P", [*[32] * 3, "pool", *[64] * 3, "pool"], [*[256] * 3, "up128", *[128] * 3, "up64"]),
        ((6, 6, 1), "Pstar", [*[32] * 4, "pool", *[64] * 4, "pool"], [*[256] * 4, "up128", *[128] * 4, "up64"]),
        ((9, 7, 1), "P", [*[32] * 4, "pool"], [*[256] * 4, "up128", *[128] * 4, "up64"]),
        ((9, 7, 1), "Pstar", [*[32] * 3, "pool", *[64] * 3], [*[256] * 3, "up128", *[128] * 3, "up64"]),
        ((14, 11, 2), "P", [*[32] * 4, "pool"], [*[256] * 4, "up128"]),
        ((14, 11, 2), "Pstar", [*[32] * 3, "pool", *[64] * 3], [*[256] * 3, "up128", *[128] * 3]),
    ],
)
def test_full_size_teachers_have_the_published_layers(measurement, capacity, encoder, decoder):
    codec = Codec(signal=(32, 32, 3), measurement=measurement, capacity=capacity, width=1, encoder_width=1)
    assert (widths(codec.encoder()), widths(codec.decoder())) == (encoder, decoder)


@pytest.mark.parametrize(("side", "first"), [(32, 36), (64, 16)])
def test_the_full_size_task_network_is_allcnn(side, first):
    assert widths(TaskNetwork(signal=(side, side, 3), outputs=10).bare()) == [first, 96, 96, 192, 192, 192, 192, 192]


def test_teacher_width_changes_the_encoder_alone():
    narrow, wide = (
        Codec(signal=(28, 28, 1), measurement=(3, 3, 1), capacity="P", width=0.25, encoder_width=w) for w in (1, 2)
    )
    assert size(wide.encoder()) > 3 * size(narrow.encoder())
    assert size(wide.decoder()) == size(narrow.decoder())


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=2, max_size=4), st.booleans())
def test_networks_fit_any_signal_and_measurement(sides, star):
    signal, measurement = tuple(map(max, sides)), tuple(map(min, sides))
    codec = Codec(
        signal=signal, measurement=measurement, capacity="Pstar" if star else "P", width=0.02, encoder_width=1
    )
    measured = codec.encoder()(torch.rand(2, *signal))
    assert measured.shape == codec.sensor()(torch.rand(2, *signal)).shape == (2, *measurement)
    task = TaskNetwork(signal=signal, outputs=3, width=0.02).build(Classification())
    assert task(codec.decoder()(measured)).shape == (2, 3)


@pytest.mark.parametrize(
    "typed", ["6x6x1", "6×6×1", "6X6X1", "[6,6,1]", "(6, 6, 1)", " 6 x 6 x 1 ", [6, 6, 1], "6*6*1"]
)
def test_a_shape_has_one_spelling(typed):
    assert spelt(typed) == "6x6x1"


@given(st.text() | st.text("0123456789xX×%.,[]() -at_mos"))
def test_any_text_gives_a_shape_that_fits_or_a_clear_error(text):
    try:
        shape = shape_of(spelt(text), (28, 28, 3))
    except ValueError as error:
        assert isinstance(error, InputError) or "it should be" in str(error)
    else:
        assert all(1 <= side <= most for side, most in zip(shape, (28, 28, 3), strict=True))


@pytest.mark.parametrize(
    ("signal", "shape"),
    [((32, 32, 3), (6, 6, 1)), ((28, 28, 1), (3, 3, 1)), ((1000, 1), (10, 1)), ((7, 7, 204), (1, 2, 44))],
)
def test_the_default_measurement_is_about_a_hundredth(signal, shape):
    assert math.prod(shape_of("1%", signal)) == math.prod(shape)
    assert shape_of("100%", signal) == signal


def test_a_cap_gives_the_shapes_that_cannot_grow():
    assert sorted(shapes_under("at_most(6)", (4, 4, 1))) == [(1, 4, 1), (2, 3, 1), (3, 2, 1), (4, 1, 1)]


def test_quantising_rounds_to_levels_over_the_training_range():
    levels = quantised(torch.tensor([-9.0, 0.4, 1.6, 9.0]), seen=torch.tensor([0.0, 3.0]), bits=2)
    assert levels.tolist() == [0, 0, 2, 3]


def test_neighbour_accuracy_matches_a_plain_vote():
    torch.manual_seed(0)
    known, asked = torch.randn(80, 2, 2), torch.randn(50, 2, 2)
    labels, answers = (known[:, 0, 0] > 0).long(), (asked[:, 0, 0] > 0).long()
    nearest = torch.cdist(asked.flatten(1), known.flatten(1)).topk(5, largest=False).indices
    expected = (labels[nearest].mode(1).values == answers).float().mean()
    assert neighbour_accuracy(known, labels, asked, answers)["knn_5"] == pytest.approx(float(expected))
