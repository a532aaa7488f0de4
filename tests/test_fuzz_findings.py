"""What fuzzing has found, and that the targets of bench/fuzz.py still run."""

import asyncio
import sys

import pytest
from needs import ROOT

with pytest.MonkeyPatch.context() as patch:
    patch.setattr(sys, "path", [str(ROOT / "bench"), *sys.path])
    from fuzzing import TARGETS, signatures


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_holds_on_its_seeds(name):
    seeds = TARGETS[name].seeds()
    assert seeds
    for seed in (b"", *seeds):
        TARGETS[name].check(seed)


def test_the_signed_seeds_pass_so_that_fuzzing_starts_from_a_whole_signature():
    txt = signatures.answering(signatures.RECORD)
    (found,) = asyncio.run(signatures.verify_signatures(signatures.signed_mail(), txt))
    assert found.result == "pass"
    chain = signatures.check_arc(signatures.sealed_mail(), "example.com", ["example.com"], txt)
    assert asyncio.run(chain) == ("pass", True)
