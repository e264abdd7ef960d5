"""Reads a JSON report by the last part of each kernel's name."""


def by_name(report, name):
    return [each for each in report["compilations"] if each["kernel"].rpartition(".")[2] == name]


def regressions(result):
    findings = [each for each in result.report["findings"] if each["status"] == "regressed"]
    return {(each["name"].rpartition(".")[2], each["cause"]) for each in findings}
