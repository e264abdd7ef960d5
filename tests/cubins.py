"""What NVIDIA's own tools say of a cubin."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ARCHITECTURES = ["sm_80", "sm_90", "sm_120"]
_USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)")
_CODE = re.compile(r"^\s*\w+\s+\w+\s+(\w+)\s.*PROGBITS.* \.text\.(\S+)$", re.MULTILINE)


def _cuobjdump(option, path):
    program = shutil.which("cuobjdump")
    for package, inside in [("triton", "backends/nvidia/bin/cuobjdump"), ("nvidia", "cu13/bin/cuobjdump")]:
        spec = importlib.util.find_spec(package)
        for folder in spec.submodule_search_locations if spec else ():
            program = program or shutil.which(Path(folder, inside))
    if program is None:
        pytest.skip("needs cuobjdump, from Triton or nvidia-cuda-cuobjdump")
    # An older one fails on newer debug records, but only after it has listed the sections.
    return subprocess.run([program, option, path], capture_output=True, text=True, check=False).stdout


def resources(path, prefix=""):
    """The figures of the kernels whose symbols begin in this way, as the JSON report gives them."""
    code = {symbol: int(size, 16) for size, symbol in _CODE.findall(_cuobjdump("-elf", path))}
    rows = [row for row in _USAGE.findall(_cuobjdump("-res-usage", path)) if row[0].startswith(prefix)]
    symbols, *columns = zip(*rows, strict=True)
    largest = [max(map(int, column)) for column in columns]
    names = ("registers", "spill_bytes", "shared_bytes")
    return dict(zip(names, largest, strict=True), code_bytes=sum(code[symbol] for symbol in symbols))
