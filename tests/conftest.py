"""Settings of the whole suite."""

import signal


def pytest_configure():
    # A shell's background job starts with Ctrl-C ignored, and several tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
