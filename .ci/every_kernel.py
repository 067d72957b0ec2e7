"""A pytest plugin that fails a run whose tests leave out any kernel of the compiled core."""

import inspect

import pytest

from domainshift._compute.native import core

NOT_KERNELS = {"adapt_blas_to_fork", "instruction_sets", "set_threads", "use_instruction_set"}
uncalled = {name for name, _ in inspect.getmembers(core, inspect.isbuiltin)} - NOT_KERNELS


def watch(name):
    kernel = getattr(core, name)

    def watched(*args, **kwargs):
        uncalled.discard(name)
        return kernel(*args, **kwargs)

    setattr(core, name, watched)


def pytest_configure():
    for name in uncalled:
        watch(name)


def pytest_sessionfinish(session):
    if uncalled and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if uncalled:
        terminalreporter.write_line(f"No test called {', '.join(sorted(uncalled))}.", red=True)
    else:
        terminalreporter.write_line("Every kernel was called.")
