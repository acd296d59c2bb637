"""The check of the layers finds each kind of fault, and nothing else."""

import pytest
from layers import find_faults

A, B, C = (f"daemon/base/{name}.c" for name in "abc")


@pytest.mark.parametrize(
    ("sources", "calls", "fault"),
    [
        ({A: ""}, {A: {"daemon/intake/a.c"}}, "against the layers"),
        ({"kernels/cpu/a.c": '#include "kernels/cuda/a.h"'}, {}, "against the layers"),
        ({"client/ctl/main.c": '#include "proto/a.h"'}, {}, "against the layers"),
        ({}, {A: {B}, B: {C}, C: {A}}, "cycle"),
        ({A: "struct job {", "proto/a.h": "enum job {"}, {}, "the tag job"),
    ],
)
def test_a_fault_is_found(sources, calls, fault):
    [found] = find_faults(sources, calls)
    assert fault in found


def test_two_files_may_call_each_other():
    sources = {A: '#include "proto/a.h"\nstruct job {', B: "struct job *job;"}
    assert find_faults(sources, {A: {B}, B: {A, C}}) == []
