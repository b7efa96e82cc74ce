import dataclasses
import re
from pathlib import Path

import pytest
from torch_workloads import WORKLOADS

import peers

NAMED = {workload.name: workload for workload in WORKLOADS}


def test_the_workloads_are_those_of_the_other_benchmarks():
    source = (Path(peers.__file__).parent / "workloads.cpp").read_text()
    assert len(NAMED) == 91
    stems = [re.sub(r"^bn_[a-z]+_|^matrix_(\w+?)_\w+", r"\1", name) for name in NAMED]
    assert [stem for stem in stems if f'"{stem}"' not in source] == []


@pytest.mark.parametrize("name", NAMED)
def test_pytorch_agrees(name):
    workload = NAMED[name]
    arguments = workload.arguments(peers.random_x(workload))
    ours = workload.ours(*arguments)
    for peer in (workload.eager, workload.compilable or workload.eager):
        assert all(
            peers.agree(workload, *pair) for pair in zip(ours, peer(*arguments), strict=True)
        )


def test_a_wrong_result_is_reported(capsys):
    right = NAMED["middle_axis"]
    wrong = dataclasses.replace(right, ours=lambda x: [right.ours(x)[0] * 1.02])
    assert peers.measure(right)
    assert not peers.measure(wrong)
    assert capsys.readouterr().out.endswith(",,eager compiled\n")
