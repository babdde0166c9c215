"""No password, token or signature is recorded or printed."""

import pickle
import shlex
import traceback

import pytest

from logsieve.errors import InputError, WriteError, shortened
from logsieve.redaction import redacted, redacting_errors

# Each text has § where the secret stands.
PLACES = [
    "sc://host:443/;token=§",
    "sc://host/;use_ssl=true;token=§;user_id=ann@example.org",
    "sc://host/;x-api-key=§;authorization=§",
    "s3a://AKIAEXAMPLE:§@bucket/log/dt=1",
    "ftp://ann:§@host:21/a.csv ftp://ann:§@host:21/b.csv",
    "redis://:§@host",
    "https://§@host/log.csv",
    "https://host/log.csv?X-Amz-Signature=§&X-Amz-Expires=60&X-Amz-Security-Token=§",
    "wasbs://logs@account.blob.core.windows.net/a?sv=2024&sig=§ on user asof day",
    "Cannot read https://host/a?sig=§: it is gone.",
    "Cannot read 'https://host/a?access_token=§'.",
    "https://hooks.slack.com/services/§",
    "https://chat.example.org/hooks/§",
    "sql:SELECT * FROM jdbc.`jdbc:postgresql://host:5432/ads?user=ann&password=§`",
    "sql:SELECT * FROM f('jdbc:sqlserver://host;user=ann;password=§;encrypt=true')",
    "sql:SELECT * FROM f('jdbc:oracle:thin:ann/§@host:1521/ads')",
    "sql:SELECT * FROM f('host=db password=§ user=ann')",
    "sql:SELECT * FROM f('Server=db; Uid=ann; Pwd=§;')",
    "sql:SELECT * FROM ads.log WITH ('user' = 'ann', 'password' = '§') WHERE day = '1'",
    "sql:SELECT * FROM ads.log WITH (`fs.s3a.secret.key` = '§', token = '§')",
    'sql:SELECT * FROM f(user => "ann", password => "§")',
    "OPTIONS (url 'jdbc:h2:mem', PASSWORD '§', dbtable 'log')",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("secret", ["hunter2", "12ab%2F+x.y_z-=="])
def test_only_the_secret_goes(place, secret):
    clean = place.replace("§", "***")
    assert redacted(place.replace("§", secret)) == clean
    assert redacted(clean) == clean
    # An earlier release stored the command line with its secrets, quoted for a shell.
    assert secret not in redacted(shlex.quote(place.replace("§", secret)))
    assert redacted(shlex.quote(clean)) == shlex.quote(clean)


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("s3a://id:§@bucket/log", "wJal/K7MD+b@Px/fi"),
        ("s3a://id:§@bucket/log", "123456"),
        ("jdbc:sqlserver://host;password=§;user=ann", "{a;b }}c}"),
        ("jdbc:sqlserver://host;password=§;user=ann", "a&b'c"),
        ("jdbc:mysql://host/ads?password=§&user=ann", "a;b"),
        ("sc://host/;authorization=§", "Bearer abc"),
        ("WITH (password = '§', user = 'ann')", r"it''s a \' b"),
    ],
)
def test_a_secret_may_hold_any_sign(place, secret):
    assert redacted(place.replace("§", secret)) == place.replace("§", "***")


@pytest.mark.parametrize(
    "text",
    [
        "hdfs://namenode:8020/user/ann@EXAMPLE.ORG/log",
        "hdfs://[::1]:8020/user/ann@EXAMPLE.ORG/log",
        "abfss://logs@account.dfs.core.windows.net/clicks",
        "s3a://bucket/token=abc/key=1/password=2/at=10:00/by=ann@example.org",
        "spark://one:7077,two:7077",
        "users.csv on token=user_token,key=id",
        "token = 'the' AND signature IS NULL",
        "n=length(password)",
        "Column 'password' not found. The columns are 'token', 'secret', 'key'.",
    ],
)
def test_other_text_stays(text):
    assert redacted(text) == text


def test_a_cut_leaves_no_part_of_a_secret():
    assert "hunt" not in shortened("s3a://id:hunter2@bucket/log/of/clicks", 15)


@pytest.mark.parametrize("kind", [InputError, WriteError])
def test_our_errors_are_redacted(kind):
    error = pickle.loads(pickle.dumps(kind("No s3a://id:hunter2@bucket.")))
    assert (type(error), str(error)) == (kind, "No s3a://id:***@bucket.")


class Sealed(Exception):
    def __str__(self):
        return "No sc://host/;token=hunter2"


ADDRESS = "s3a://id:hunter2@bucket"


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (KeyError(ADDRESS), KeyError),
        (FileNotFoundError(2, "No such file", ADDRESS), FileNotFoundError),
        (Sealed(), RuntimeError),
    ],
)
def test_foreign_errors_and_their_causes_are_redacted(error, kind):
    with pytest.raises(kind) as raised, redacting_errors():
        raise error from Sealed()
    shown = "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in shown
    assert shown.count("***") == 2
