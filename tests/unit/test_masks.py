"""What counts as a secret, and finding one by its fingerprint."""

import random

import pytest

from fleetprof.secrecy import is_secret, without_named
from fleetprof.store.masks import Mask


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("db_password", "123456", True),
        ("dbPass", "hunter", True),
        ("PGPASSWORD", "x", True),
        ("api-key", "hunter", True),
        ("token_prod", "a8f3c1", True),
        ("keys", "1000", False),
        ("max_tokens", "128,256", False),
        ("key_size", "4k", False),
        ("key_order", "zipf", False),
        ("passes", "3", False),
        ("auth", "off", False),
        ("threads", "a8f3c1", False),
    ],
)
def test_a_benchmarks_settings_are_told_from_secrets(name, value, expected):
    assert is_secret(name, value) is expected


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mysql --password=abc -u me", "mysql --password=*** -u me"),
        ("mysql --password 'a b' db", "mysql --password '***' db"),
        ("--var=token=abc x", "--var=token=*** x"),
        ('PGPASSWORD="a b" psql', 'PGPASSWORD="***" psql'),
        ("curl -H 'Authorization: Bearer ab.c' x", "curl -H 'Authorization: Bearer ***' x"),
        ("https://h/p?a=1&token=ab12&b=2", "https://h/p?a=1&token=***&b=2"),
        ("redis://:p@ss@host:1/0", "redis://:***@host:1/0"),
        ("--password=$PW --token={{ t }} --keys=100 --password --next", None),
    ],
)
def test_a_name_gives_a_secret_away(text, shown):
    assert without_named(text) == (shown or text)


def test_a_value_of_env_counts_only_as_a_whole_word():
    assert Mask.of(["cert"], ["test"]).text("latest test, -pcert") == "latest ***, -p***"


def test_no_piece_of_a_secret_survives_any_cutting_of_the_stream(tmp_path):
    secrets = ["SECRET", "A-LONGER-SECRET\nON-TWO-LINES", "ÄÖÜÄ"]
    Mask.of(secrets).write(tmp_path)
    assert b"SECRET" not in (tmp_path / "masks.json").read_bytes()
    mask, dice = Mask.read(tmp_path), random.Random(0)
    for _ in range(200):
        words = dice.choices([*secrets, "plain ", "text\n", "x" * 40], k=dice.randrange(12))
        data = "".join(words).encode()
        cuts = sorted(dice.choices(range(len(data) + 1), k=dice.randrange(9)))
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        shown = b"".join(mask.stream(pieces)).decode()
        assert shown.replace("*", "") == "".join(one for one in words if one not in secrets)
