"""Builds a manylinux wheel for this Python and this kind of CPU, checks it, and puts it into dist/.

It needs neither a container nor a C compiler. Zig's compiler comes as a Python package, and links against an old glibc
whatever this machine has.
"""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "constraints" / "wheel.txt"
TOOLS = ROOT / ".venv-wheel"
TOOL_PACKAGES = ("auditwheel", "build", "patchelf", "setuptools", "ziglang")
GLIBC = "2.17"  # manylinux2014, the oldest for which both x86-64 and AArch64 have a tag
PIP_OPTIONS = ("--quiet", "--disable-pip-version-check", "--no-compile", "--constraint", PINS)
# A stale egg-info would list files that the configuration has lost.
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "*.so", "build", "dist")


def run(*command, **variables):
    """Run a command with these variables added to the environment, and stop if it fails."""
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    environment = os.environ | variables
    environment.pop("PYTHONPATH", None)  # it could lead to the checkout, in place of the wheel
    if status := subprocess.run(words, env=environment).returncode:
        sys.exit(f"exit status {status} from {shlex.join(words)}")


def install_tools():
    """Return the Python of an environment that holds the pinned tools."""
    python = TOOLS / "bin" / "python"
    stamp = TOOLS / ".ready"
    wanted = hashlib.sha256(repr([sys.version, TOOLS, TOOL_PACKAGES, PINS.read_bytes()]).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        run(sys.executable, "-m", "venv", "--clear", TOOLS)
        run(python, "-m", "pip", "install", *PIP_OPTIONS, *TOOL_PACKAGES)
        stamp.write_text(wanted)
    return python


def build(tools, folder):
    """Build an sdist, and from that a wheel with every C extension. Return the wheel."""
    source = shutil.copytree(ROOT, folder / "source", ignore=NOT_SOURCE)
    compiler = shlex.join([str(tools), "-m", "ziglang", "cc", "-target", f"{platform.machine()}-linux-gnu.{GLIBC}"])
    variables = {
        "COMPILETIME_REQUIRE_EXTENSIONS": "1",
        "CC": compiler,
        # Python's own flags may be for another compiler or for this CPU alone, and name this machine's folders.
        "CFLAGS": "-O3 -DNDEBUG -fwrapv -Wall",
        "CPPFLAGS": "",
        "LDFLAGS": "",
        "LDSHARED": f"{compiler} -shared -s",
        "ZIG_GLOBAL_CACHE_DIR": str(TOOLS / "zig-cache"),
    }
    # Only setuptools is told to be quiet. build's own --quiet would hide the compiler's errors too.
    options = ["--no-isolation", "--config-setting=quiet=true", "--outdir", folder / "built"]
    run(tools, "-m", "build", *options, source, **variables)
    [wheel] = (folder / "built").glob("*.whl")
    return wheel


def audit(tools, wheel, folder):
    """Have auditwheel check a wheel against the manylinux policy. Return the wheel with that policy's tag."""
    policy = f"manylinux_{GLIBC.replace('.', '_')}_{platform.machine()}"
    with_patchelf = f"{tools.parent}{os.pathsep}{os.environ['PATH']}"
    run(
        tools,
        "-m",
        "auditwheel",
        "repair",
        "--plat",
        policy,
        "--wheel-dir",
        folder / "tagged",
        wheel,
        PATH=with_patchelf,
    )
    [tagged] = (folder / "tagged").iterdir()
    # The stand-in driver works only under its own soname, which auditwheel changes in any library that it grafts.
    if libraries_in(tagged) != libraries_in(wheel):
        sys.exit(f"auditwheel has added or changed a library in {tagged.name}")
    return tagged


def libraries_in(wheel):
    """Return the bytes of each shared library in a wheel, by its name."""
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".so" in Path(name).suffixes}


def try_out(tools, wheel, folder):
    """Install a wheel in an empty environment, and check it there with nothing else on PATH, so with no compiler."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "user")
    python = folder / "user" / "bin" / "python"
    bare_path = str(python.parent)
    run(tools, "-m", "pip", "--python", python, "install", *PIP_OPTIONS, "--only-binary=:all:", wheel, PATH=bare_path)
    run(python, ROOT / "scripts" / "check_wheel.py", PATH=bare_path)


def main():
    if platform.libc_ver()[0] != "glibc":
        sys.exit(
            "a manylinux wheel is built on Linux with glibc; docs/reference/versions.md says how to build the others"
        )
    tools = install_tools()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        wheel = audit(tools, build(tools, folder), folder)
        try_out(tools, wheel, folder)
        (ROOT / "dist").mkdir(exist_ok=True)
        shutil.copy(wheel, ROOT / "dist")
    print(f"Wrote dist/{wheel.name}")


if __name__ == "__main__":
    main()
