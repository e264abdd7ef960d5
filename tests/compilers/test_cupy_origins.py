"""The lines of the user's files that a CUDA C++ source came from."""

import pytest

from pytest_compiletime.compilers.cupy import origins

KERNEL = """\
__global__ void twice(float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] *= FACTOR;
}
"""


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.setattr(origins, "namespaces", dict)

    def find(source, **files):
        for name, text in {"lib_py": "", **files}.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        lines = origins.find(source.splitlines(), str(tmp_path / "lib.py"))
        return {at + 1: f"{file.removeprefix(str(tmp_path))[1:]}:{line}" for at, (file, line) in lines.items()}

    return find


def test_a_source_is_found_in_its_pieces(found):
    source = "#include <cuda_fp16.h>\n" + KERNEL.replace("FACTOR", "2.0f")
    lines = found(source, lib_py='\nHEAD = "#include <cuda_fp16.h>\\n"', twice_cu="\n\n" + KERNEL)
    assert lines == {1: "lib.py:2", 2: "twice.cu:3", 3: "twice.cu:4", 4: "twice.cu:5", 5: "twice.cu:6"}


def test_of_two_like_kernels_the_closer_one_is_the_origin(found):
    other = KERNEL.replace("twice", "thrice")
    assert found(KERNEL, lib_py=f'A = """{other}"""\nB = r"""{KERNEL}"""')[2] == "lib.py:7"


def test_two_copies_give_no_line(found):
    assert found(KERNEL, lib_py=f'A = """{KERNEL}"""\nB = """{KERNEL}"""') == {}


def test_a_line_in_common_with_another_kernel_gives_no_line(found):
    source = "__global__ void sum(const double* a, double* total, long n) {\n" + KERNEL.splitlines()[1]
    assert found(source + "\natomicAdd(total, a[i]);\n}", twice_cu=KERNEL) == {}
