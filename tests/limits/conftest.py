import pytest

pytest.register_assert_rewrite("tests.limits.rig", "tests.limits.soak")
