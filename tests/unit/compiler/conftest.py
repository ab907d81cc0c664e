import pytest

from tflower.driver.backends import Cpu


@pytest.fixture
def units(monkeypatch):
    """The LLVM units that the test compiles."""
    found, emit = [], Cpu.emit
    monkeypatch.setattr(Cpu, "emit", lambda self, module, unit, **more: found.append(unit) or emit(self, module, unit))
    return found
