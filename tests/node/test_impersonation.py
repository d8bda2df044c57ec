import os
import time

import pytest

from allready.node.setup.impersonation import Answer, as_each


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_one_who_hangs_or_fails_costs_the_others_nothing():
    works = {"daemon": lambda: time.sleep(999), "nobody": os.getuid, "bin": lambda: open("/etc/shadow")}  # noqa: SIM115
    assert as_each(works, 1) == {
        "daemon": Answer(error="their home does not answer"),
        "nobody": Answer(65534),
        "bin": Answer(error="Permission denied"),
    }
