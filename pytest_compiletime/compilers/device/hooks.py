"""What a compiler's part of a dry run is given."""

from __future__ import annotations

from pytest_compiletime.compilers.device import tally
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks


class DryRunHooks(CompilerHooks):
    """The `api.DeviceHooks` of a dry run."""

    def __init__(self, compiler: str, arch: Arch) -> None:
        super().__init__(compiler)
        self.arch = str(arch)

    def count_launch(self) -> None:
        """Count a launch that does not go through the driver."""
        tally.count_launch()
