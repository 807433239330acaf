"""A pytest plugin that says how far one user's suite is, while its report goes to a log.

Whole lines let two suites share a terminal or a file.
"""

import os
import time

USER = "root" if os.geteuid() == 0 else "rootless"
QUIET_SECONDS = 5


class Progress:
    def __init__(self, descriptor):
        os.set_inheritable(descriptor, False)
        self.output = descriptor
        self.total = self.started = 0
        self.began = self.next_line = time.monotonic()

    def say(self, text):
        count = f"{self.started:4}/{self.total}"
        line = f"{USER:8} {count} {time.monotonic() - self.began:4.0f}s  {text}\n"
        os.write(self.output, line.encode())
        self.next_line = time.monotonic() + QUIET_SECONDS

    def pytest_collection_finish(self, session):
        self.total = len(session.items)

    def pytest_runtest_logstart(self, nodeid):
        self.started += 1
        if time.monotonic() >= self.next_line:
            self.say(nodeid.partition("[")[0])

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.say(f"failure in {report.nodeid}")

    def pytest_sessionfinish(self):
        self.say("done")
