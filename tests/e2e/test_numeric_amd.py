"""Kernels for AMD chips compute the right numbers on the CPU executor."""

from numeric import suite
from numeric.kernel import Case, Setting
from support.programs import Daemon


@suite.for_each_run(suite.AMD)
def test_case(daemon: Daemon, case: Case, setting: Setting) -> None:
    suite.check_on_executor(daemon, case.build(setting))
