"""The requests that the core and the package send each other."""

import ctypes
import json

import pytest

from ulpfuzz import EnvironmentFailure, _native, _worker


def answer_to(**request):
    return json.loads(ctypes.string_at(_worker.HOST.ask(json.dumps(request).encode())))


@pytest.mark.parametrize("fields", [{"type": "descrybe"}, {}])
def test_the_package_takes_an_unknown_request_for_no_other(ulp, fields):
    file = ulp.path / ulp.write("k.py", "open(__file__ + '.ran', 'w').close()")
    answer = answer_to(**fields, file=str(file))
    assert answer["status"] == 3 and f"unknown type {fields.get('type')!r}" in answer["error"]
    assert not (ulp.path / "k.py.ran").exists()


def test_the_core_takes_an_unknown_request_for_no_other():
    with pytest.raises(EnvironmentFailure):
        _native.ask("opp", name="relu")
