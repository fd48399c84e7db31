import pytest
import torch

from trainables import gpu

pytestmark = pytest.mark.gpu


def test_the_peak_is_measured_and_forgotten_on_release():
    quarter = torch.cuda.get_device_properties(0).total_memory // 4
    gpu.release()
    before = gpu.used_share()
    torch.empty(quarter, dtype=torch.uint8, device="cuda")
    assert gpu.used_share() - before == pytest.approx(0.25, abs=0.01)
    gpu.release()
    assert gpu.used_share() == pytest.approx(before, abs=0.01)


def test_running_out_of_memory_is_told_from_other_errors():
    with pytest.raises(RuntimeError) as exhausted:
        torch.empty(2 * torch.cuda.get_device_properties(0).total_memory, dtype=torch.uint8, device="cuda")
    with pytest.raises(RuntimeError) as mistaken:
        torch.ones(2, device="cuda") + torch.ones(3, device="cuda")
    assert gpu.is_exhausted(exhausted.value)
    assert not gpu.is_exhausted(mistaken.value)
