import pytest

from rasidnet import Client, RasidnetError

URL = "postgresql://lab:s3cr3t@127.0.0.1/jobs"


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--spec", URL],
        ["run", URL],
        ["status", URL],
        ["jobs", URL],
        ["jobs", "redis://:s3cr3t@127.0.0.1/0"],
        ["jobs", "host=127.0.0.1 password=s3cr3t"],
        ["jobs", "postgresql://127.0.0.1/jobs?user=lab&password=s3cr3t"],
        ["jobs", "--db", "postgresql://127.0.0.1/jobs&password=s3cr3t"],
        ["jobs", "--db", "postgresql://lab:s3cr3t@127.0.0.1:x,127.0.0.1/jobs@"],
        ["doctor", "--db", "postgresql:/lab:s3cr3t@127.0.0.1/jobs"],
        ["predict", URL, URL],
        [URL],
        ["run", "gabor", "--goal", URL.replace("@", 80 * "x" + "@")],  # a message truncates a long value
    ],
)
def test_misplaced_url_is_reported_without_password(cli, arguments):
    result = cli(*arguments, status=2)
    assert "s3cr3t" not in result.out + result.err


def test_python_exception_omits_password():
    with pytest.raises(RasidnetError, match=r"lab:\*\*\*@127"):
        Client().status(URL)


def test_hints_keep_their_placeholders(cli):
    assert "postgresql://USER:PASSWORD@HOST/NAME" in cli("jobs", "--db", "mysql://x/y", status=2).err
