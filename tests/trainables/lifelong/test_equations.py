from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch.distributions import Normal, kl_divergence

from trainables.lifelong import objectives
from trainables.lifelong.networks import Architecture, Mixture, Vae
from trainables.lifelong.quality import measured
from trainables.lifelong.sequence import summary

SMALL = Architecture(image=(10, 13, 3), width=0.06, latent=5)


def normal(posterior):
    return Normal(posterior[0], (posterior[1] / 2).exp())


def test_equations_2_and_3_on_constructed_scores():
    assert objectives.selection([586], 150) == [0, 1]
    assert objectives.selection([200, 151], 150) == [0, 0, 1]
    assert objectives.selection([100, 300], 150) == pytest.approx([0.75, 0.25, 0])
    assert objectives.selection([150, 150, 600], 150) == pytest.approx([4 / 9, 4 / 9, 1 / 9, 0])
    assert objectives.selection([0, 5], 0) == pytest.approx([1, 0, 0], abs=1e-9)


def test_an_expert_is_drawn_with_its_probability():
    drawn = Counter(objectives.selected([100, 300], 150, str(seed)) for seed in range(4000))
    assert drawn.keys() == {0, 1}
    assert drawn[0] / 4000 == pytest.approx(0.75, abs=0.03)


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=6), st.floats(0, 1e7), st.text(max_size=3))
def test_a_threshold_matters_only_by_its_side_of_the_lowest_score(scores, threshold, seed):
    alike = 0 if threshold < min(scores) else 1e9
    assert objectives.selected(scores, threshold, seed) == objectives.selected(scores, alike, seed)


def test_both_divergences_match_torch():
    torch.manual_seed(0)
    p, q = torch.randn(2, 2, 6, 4)
    torch.testing.assert_close(objectives.divergence(tuple(p)), kl_divergence(normal(p), Normal(0, 1)).sum(1))
    torch.testing.assert_close(objectives.divergence(tuple(p), tuple(q)), kl_divergence(normal(p), normal(q)).sum(1))


def test_the_losses_are_the_squared_error_plus_their_divergence(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch, "randn_like", lambda mean: torch.full_like(mean, 0.5))
    student, expert, images = Vae(SMALL), Vae(SMALL), torch.rand(4, *SMALL.image)
    own, taught = normal(student.posterior(images)), expert.posterior(images)
    error = ((student.decoder(own.mean + 0.5 * own.stddev) - images) ** 2).sum((1, 2, 3))
    elbo = error + kl_divergence(own, Normal(0, 1)).sum(1)
    torch.testing.assert_close(objectives.negative_elbo(student, images), elbo)
    distilled = error + 0.3 * kl_divergence(normal(taught), own).sum(1)
    torch.testing.assert_close(objectives.distillation(student, images, taught, 0.3), distilled)

    found = objectives.similarities(student, images, images.flip(0))
    torch.testing.assert_close(found["elbo"], (elbo - elbo.flip(0)).abs(), atol=1e-4, rtol=1e-4)
    unit = own.mean / own.mean.norm(dim=1, keepdim=True)
    torch.testing.assert_close(found["cosine"], 1 - (unit * unit.flip(0)).sum(1))


@pytest.mark.parametrize("shape", [(32, 32, 3), (7, 12, 1)])
def test_sl_ssim_and_psnr_match_scikit_image_on_each_image(shape):
    generator = np.random.default_rng(0)
    images = generator.random((5, *shape), np.float32)
    rebuilt = (images + generator.normal(size=images.shape) * np.linspace(0.02, 0.5, 5)[:, None, None, None]).clip(0, 1)
    expected = [
        [
            ((image - other) ** 2).sum(),
            structural_similarity(image, other, data_range=1, channel_axis=-1),
            peak_signal_noise_ratio(image, other, data_range=1),
        ]
        for image, other in zip(images, rebuilt.astype(np.float32), strict=True)
    ]
    np.testing.assert_allclose(measured(torch.tensor(images), torch.tensor(rebuilt).float()), expected, rtol=1e-4)


def test_forgetting_is_the_rise_since_each_domain_was_learnt():
    table = [[{"sl": sl, "ssim": 0.5, "psnr": 9} for sl in row] for row in ([10, 90, 90], [30, 20, 90], [14, 22, 5])]
    assert summary(table) == {"ssim": 0.5, "psnr": 9, "forgetting": (4 + 2) / 2}


def test_the_mixture_takes_each_image_from_its_best_expert():
    images = torch.stack([torch.zeros(2, 2, 1), torch.ones(2, 2, 1)])
    experts = Mixture([torch.nn.Hardtanh(0.8, 0.9), torch.nn.Hardtanh(0.1, 0.2)])
    assert experts(images)[:, 0, 0, 0].tolist() == pytest.approx([0.1, 0.9])
