"""A kernel that returns while its work runs on another stream is found. One that waits for that passes."""

import pytest
import torch

if not torch.cuda.is_available():
    pytest.skip("no GPU", allow_module_level=True)

SOURCE = """
import torch
import ulpfuzz

def inputs(rows=64):
    return torch.randn(rows, 64)

def declare(name, then, work=lambda x: x * 2):
    def kernel(x):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = work(x + x)
        then(side)
        return out

    ulpfuzz.target(name=name, reference=lambda x: work(x + x), inputs=inputs, device="cuda")(kernel)

declare("left", lambda side: None)
declare("only_recorded", lambda side: side.record_event())
declare("wrong_direction", lambda side: side.wait_stream(torch.cuda.current_stream()))
declare("joined", lambda side: torch.cuda.current_stream().wait_stream(side))
declare("copied_and_joined", lambda side: torch.cuda.current_stream().wait_stream(side), torch.clone)
declare("stream_awaited", lambda side: side.synchronize())
declare("event_awaited", lambda side: side.record_event().synchronize())
declare("device_awaited", lambda side: torch.cuda.synchronize())
"""


def test_only_work_that_nothing_waits_for_is_a_defect(ulp):
    flags = ["--runs", 160, "--dims", "rows=1:100", "--giant-share", 0, "--minimize-share", 0, "--json"]
    ran = ulp("fuzz", ulp.write("streams.py", SOURCE, imports=""), "--seed", 1, *flags)
    found = {
        (each["target"], each["symptom"]) for each in ran.json()["findings"] if each["severity"] == "defect"
    }
    assert found == {
        (f"streams.{name}", "side-stream") for name in ("left", "only_recorded", "wrong_direction")
    }
