"""What counts as a secret, and finding one by its fingerprint."""

import random

import pytest

from fleetprof.plan.secrets import Variables, find_secrets
from fleetprof.secrecy import is_secret, spans_in_output, spans_of_named, without_named
from fleetprof.spec.load import load_cluster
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
        ("AWS_ACCESS_KEY_ID", "AKIA12", True),
        ("sshpass", "Hunter2", True),
        ("db_pass", "1234", True),
        ("sim_pin", "1234", True),
        ("primary_key", "Zm9vYmFy==", True),
        ("primary_key", "user_id", False),
        ("pin", "compact", False),
        ("I_MPI_PIN_DOMAIN", "socket", False),
        ("warmup_pass", "2", False),
        ("passed", "10/10", False),
        ("key_type", "uint64", False),
        ("key-prefix", "memtier-", False),
        ("key-maximum", "10000000000", False),
        ("keys", "1_000_000", False),
        ("keyspace_hits", "12345678901", False),
        ("tokenizer", "bert-base-uncased", False),
        ("token_file", "/data/token.json", False),
        ("author", "Ann Lee", False),
        ("PWD", "/home/ann", False),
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
        ("mysql -u root -pabc db; ls -p x", "mysql -u root -p*** db; ls -p x"),
        ("redis-cli -h n1 -a abc ping", "redis-cli -h n1 -a *** ping"),
        ("redis-server --requirepass abc", "redis-server --requirepass ***"),
        ("sshpass -p 'a b' ssh -p 22 h", "sshpass -p '***' ssh -p 22 h"),
        ("curl -s -u me:abc h", "curl -s -u me:*** h"),
        ('{"password": "abc", "key": "k1"}', '{"password": "***", "key": "k1"}'),
        ("mysql -p db; mkdir -pv x; redis-cli ping | grep -a x; sshpass -e ssh -p 22", None),
        ("--password=$PW --token={{ t }} --keys=100 --password --next", None),
    ],
)
def test_a_name_gives_a_secret_away(text, shown):
    assert without_named(text) == (shown or text)


def test_the_settings_that_go_into_env_stay_readable(tmp_path):
    (path := tmp_path / "c.yml").write_text("""
hosts: local
vars: {threads: 16, bind: close, max_tokens: 512, code: AB-12}
apps:
  a:
    run: ./a {{ max_tokens }}
    env: {N: "{{ threads }}", OMP_PROC_BIND: "{{ bind }}", PGUSER: postgres, X: "{{ code }}"}
""")
    cluster = load_cluster(str(path), collectors={})
    found, variables = find_secrets(cluster, [], ""), Variables(cluster)
    assert (found.certain, found.possible) == (set(), {"AB-12"})
    given = cluster.hosts[0].vars
    assert [name for name in given if variables.shown(given[name], (name,)) is None] == ["code"]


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


def test_a_colour_inside_a_secret_does_not_bare_it():
    mask, dice = Mask.of(["SECRET"]), random.Random(0)
    codes = ["", "", "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K", "\x1b(B\x1b[m", "\x1b[38;2;255;100;200m"]
    for _ in range(200):
        secret = "S" + "".join(dice.choice(codes) + letter for letter in "ECRET")
        around = "\x1b[1mplain\x1b[0m " * dice.randrange(40)
        data = (around + secret + around).encode()
        cuts = sorted(dice.choices(range(len(data) + 1), k=dice.randrange(30)))
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        shown = b"".join(mask.stream(pieces)).decode()
        assert shown.replace("*", "") == around * 2


@pytest.mark.parametrize(
    "line",
    [
        "password=HUSH1",
        "\x1b[01;31m\x1b[Kpassword\x1b[m\x1b[K=HUSH1",
        "password=voilàHUSH1",
        "Authorization: Bearer " + "HUSH1" * 1000,
        "amqp://me:HUSH1@broker",
    ],
    ids=["plain", "coloured", "accented", "long", "url"],
)
def test_a_secret_that_only_its_name_gives_away_is_masked_in_a_stream(line):
    around, dice = "réplies 1000 keys=5\n" * 1000, random.Random(0)
    data = f"{around}{line}\n{around}".encode()
    for _ in range(5):
        cuts = sorted(dice.choices(range(len(data) + 1), k=20))
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        shown = b"".join(Mask().stream(pieces)).decode()
        assert shown.startswith(around) and shown.endswith(f"\n{around}")
        assert "***" in shown and "HUSH" not in shown


def test_passing_over_lines_of_output_misses_no_secret():
    names = [
        "dbPass",
        "PW",
        "sim_pin",
        "Secret",
        "credentials",
        "api-key",
        "TOKEN",
        "auth",
        "Cookie",
        "threads",
    ]
    lines = [form.format(name) for name in names for form in ("a {}=4711x b", "--{} 471100")]
    lines += ["sim_pin=4711", "x://me:4711@h", "mysql -p4711", "mariadb -p4711", "sshpass -p 4711"]
    lines += ["redis-cli -a 4711", "memtier_benchmark -a 4711", "curl -u me:4711", "plain", ""]
    text = "\n".join(lines)
    expected = set(spans_of_named(text))
    assert len(expected) > 20 and set(spans_in_output(text.encode())) == expected
