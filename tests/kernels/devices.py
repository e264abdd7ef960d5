"""A pretend GPU, for the tests in which numba-cuda compiles outside our compiler."""

import types


def pretend_device(monkeypatch):
    from numba.cuda import dispatcher

    from pytest_compiletime.kernels.frontend import isolation

    ours = dispatcher.get_current_device

    def current_device():
        if isolation._current() is not None:
            return ours()
        return types.SimpleNamespace(compute_capability=(9, 0))

    monkeypatch.setattr(dispatcher, "get_current_device", current_device)
