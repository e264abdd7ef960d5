"""Records on their way from child processes to their parent."""

import os
import threading
from pathlib import Path

import pytest
from spans import compiling

from pytest_compiletime import __version__
from pytest_compiletime.record import wire
from pytest_compiletime.record.children import Spool
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.recorder import recorder

OLD_ROW = (Path(__file__).parents[1] / "formats" / "1" / "span.json").read_text(encoding="utf-8").replace("\n", "")


@pytest.fixture
def span(heard):
    with compiling("kernel"), recorder.phase("codegen", size=3):
        pass
    return heard["kernel"]


@pytest.fixture
def parent(tmp_path):
    spool = Spool(os.fspath(tmp_path / "spool"))
    spool.create()
    return spool


def line_for(span):
    return wire.pack("span", wire.span_to_row(span))


def test_spans_arrive_once_and_in_order(parent, span):
    spans = [span._replace(kernel=f"kernel {number}") for number in range(12)]
    for each in spans:
        Spool(parent.path).send_span(each)
    assert parent.receive().spans == spans
    assert parent.receive().spans == []
    assert os.listdir(f"{parent.path}.records") == []


def test_no_record_is_lost_where_appends_are_not_atomic(parent, span, monkeypatch):
    # As on Windows, an append is a seek and then a write. Here all the writers seek before any of them writes.
    spans = [span._replace(kernel=f"kernel {number}") for number in range(4)]
    all_have_sought = threading.Barrier(len(spans), timeout=60)

    def open_and_seek(path, flags, *mode):
        descriptor = os.open(path, flags & ~os.O_APPEND, *mode)
        if flags & os.O_APPEND:
            os.lseek(descriptor, 0, os.SEEK_END)
        all_have_sought.wait()
        return descriptor

    writers = [threading.Thread(target=Spool(parent.path).send_span, args=[each]) for each in spans]
    with monkeypatch.context() as patch:
        patch.setattr(Real, "open", open_and_seek)
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    assert sorted(parent.receive().spans, key=lambda each: each.kernel) == spans


def test_a_record_whose_file_cannot_be_deleted_arrives_once(parent, span, monkeypatch):
    def refuse(path):
        raise PermissionError("the file is open in another process")

    monkeypatch.setattr(Real, "unlink", refuse)
    Spool(parent.path).send_span(span)
    assert parent.receive().spans == [span]
    assert parent.receive().spans == []


def test_a_record_that_is_still_being_written_arrives_when_it_is_whole(parent, span):
    file = Path(f"{parent.path}.records", "0")
    file.write_text(line_for(span)[:40])
    assert parent.receive().spans == []
    file.write_text(line_for(span) + "\n")
    assert parent.receive().spans == [span]
    parent.report_losses()
    assert not recorder.problems


def test_a_record_that_a_kill_has_cut_off_is_reported_and_spoils_no_other(parent, span):
    Path(f"{parent.path}.records", "0").write_text(line_for(span)[:40])
    Spool(parent.path).send_span(span)
    assert parent.receive().spans == [span]
    parent.report_losses()
    [problem] = recorder.problems
    assert problem.startswith("a child process was stopped while it wrote a record")


@pytest.mark.parametrize(
    ("ending", "record", "named"),
    [
        ("", f'["span",{OLD_ROW}]', "an older pytest-compiletime"),
        (".records/0", f'["span",{OLD_ROW}]', "an older pytest-compiletime"),
        (".records/0", '["99.0","span",{"another":"layout"}]', "pytest-compiletime 99.0"),
        (".records/0", '{"another":"envelope"}', "pytest-compiletime"),
    ],
    ids=["oldest", "older", "newer", "unknown"],
)
def test_a_child_of_another_release_is_reported_and_spoils_no_other(parent, span, ending, record, named):
    Path(parent.path + ending).write_text(f"{record}\n")
    Spool(parent.path).send_span(span)
    assert parent.receive().spans == [span]
    parent.report_losses()
    [problem] = recorder.problems
    assert f"{named}, and this run has {__version__}; install {__version__}" in problem


def test_a_child_that_outlives_the_run_leaves_nothing_behind(tmp_path, span):
    Spool(os.fspath(tmp_path / "spool")).send_span(span)
    assert os.listdir(tmp_path) == []
