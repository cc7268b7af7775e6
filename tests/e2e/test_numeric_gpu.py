"""The numeric suite on an NVIDIA GPU, if the machine has one."""

import pytest
from numeric import suite
from numeric.kernel import Case, Setting
from numeric.replay import Driver, DriverError
from support.programs import Daemon

try:
    GPU = Driver()
    CHIPS = suite.targets_of_gpu(GPU.open_gpu())
except (OSError, DriverError):
    CHIPS = []


@suite.for_each_run(CHIPS)
@pytest.mark.parametrize("form", ["bin", "fatbin", "linked"])
def test_case(daemon: Daemon, case: Case, setting: Setting, form: str) -> None:
    kernel = case.build(setting)
    if kernel.traps:
        pytest.skip("a trap would leave the GPU's context unusable")
    compiled = suite.compile_for_gpu(daemon, kernel, form)
    assert not GPU.run(compiled.data, kernel.launch(compiled.kernels["k"]))
