from topiclens.testing import parametrize_with_checks


@parametrize_with_checks("detector", "letter-case")
def test_conformance(check):
    check()
