import pytest
import torch
from torch.utils.data import TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from trainables.errors import InputError


@pytest.mark.parametrize("transform", [None, transforms.ToTensor()])
def test_a_torch_data_set_reads_like_its_files(load, clean, folders, images, labels, transform):
    assert load(ImageFolder(folders("data", images, labels), transform)).dataset == clean.dataset


def test_the_test_data_set_is_not_touched_until_it_is_asked_for(load, images, labels):
    signals = torch.from_numpy(images)
    splits = {"train": TensorDataset(signals, torch.from_numpy(labels)), "unlabelled": TensorDataset(255 - signals)}
    source = load(splits | {"test": TensorDataset(signals)})
    assert (source.dataset.train, source.dataset.unlabelled) == (27, 30)
    with pytest.raises(InputError, match=r"test data set.*\(signal, label\)"):
        source.test()


def test_random_transforms_are_pointed_out(load, folders, images, labels):
    torch.manual_seed(0)
    source = load(ImageFolder(folders("data", images, labels), transforms.RandomHorizontalFlip()))
    assert "random transforms" in source.notes[0]


def test_items_of_different_shapes_are_named(load):
    with pytest.raises(InputError, match=r"\[1\] is 3×9×8, but item 0 is 3×8×8"):
        load([(torch.ones(3, 8, 8), 0), (torch.ones(3, 9, 8), 1)])
