import pytest
import torch

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def seeded_and_exact():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
