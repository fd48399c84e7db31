import copy

import torch
from torch import nn

from trainables.adam import Adam
from trainables.settings import Schedule


def test_it_follows_torchs_adam_also_where_a_loss_reaches_only_some_parameters():
    torch.manual_seed(0)
    ours = nn.ModuleList([nn.Conv2d(2, 3, 3), nn.Conv2d(2, 3, 3)]).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    adam = Adam(ours, Schedule(beta1=0.5, beta2=0.9, weight_decay=0.1), torch.device("cpu"))
    reference = torch.optim.Adam(theirs.parameters(), betas=(0.5, 0.9), weight_decay=0.1)
    for step, layer in enumerate([0, 0, 1, 0, 1], 1):
        images = torch.randn(4, 2, 5, 5)
        reference.param_groups[0]["lr"] = float(adam.rate.fill_(0.01 * step))
        adam.step(ours[layer](images).square().mean())
        reference.zero_grad()
        theirs[layer](images).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
