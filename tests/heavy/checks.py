"""What the tests of the heavy compilers share."""

import re


def passed(result):
    assert result.ret == 0, result.text
    assert " WARNING " not in result.text, result.text
    return result.report["compilations"]


def findings(result):
    assert result.ret == 1, result.text
    assert result.report["verdict"] == "regressed", result.text
    return {(each["name"], each["cause"]) for each in result.report["findings"] if each["scope"] == "kernel"}


def files(*folders):
    return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


def every_hook_is_there(project, compiler):
    """`doctor` imports each module that a hook waits for."""
    done = project.compiletime("doctor", "--rounds", "3")
    [(installed, wanted)] = re.findall(rf"\b{compiler} \S+: (\d+) of (\d+) hooks", done.text)
    assert installed == wanted, done.text
    assert "problem:" not in done.text, done.text
