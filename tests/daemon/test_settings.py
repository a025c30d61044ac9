import json
import os
from pathlib import Path

import pytest

from daemon.errors import CannotProceed
from daemon.settings.general import load_settings
from daemon.settings.modes import check_mode

LIVE = {
    "MODE": "live",
    "DATABASE_URL": "postgresql://duly@db.example.com/duly?sslmode=verify-full",
    "ENCRYPTION_KEYS": "a" * 43 + "=",
    "CARD__KEY": "sk_live_example",
    "OAUTH__ISSUER": "https://login.example.com",
    "NOTICES__READ_BY_BACKEND": "true",
}


def windows(*cutoffs, **fields):
    return json.dumps(
        [{"name": f"w{n}", "hard_cutoff": at} | fields for n, at in enumerate(cutoffs)]
    )


@pytest.fixture
def load(monkeypatch):
    """Reads and checks settings. It connects to nothing."""
    for name in [name for name in os.environ if name.startswith(("DULY_", "PG"))]:
        monkeypatch.delenv(name)

    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"DULY_{name}", value)
        settings = load_settings()
        check_mode(settings, serves=True)
        return settings

    return load


def test_the_defaults_are_a_sandbox_that_only_this_machine_can_reach(load):
    settings = load()
    assert (settings.mode, settings.api_bind, settings.admin_bind) == (
        "sandbox",
        "127.0.0.1:8080",
        "127.0.0.1:9090",
    )
    card = settings.card
    assert (settings.lease_seconds, card.requests_per_second, card.max_in_flight) == (10, 25, 64)


def test_the_environment_overrides_the_file_key_by_key(load, tmp_path):
    path = tmp_path / "duly.toml"
    path.write_text("\ufeffshards = 2\n[card]\nmax_in_flight = 7\nrequests_per_second = 5\n")
    settings = load(CONFIG=str(path), CARD__REQUESTS_PER_SECOND="9")
    card = settings.card
    assert (settings.shards, card.max_in_flight, card.requests_per_second) == (2, 7, 9)
    path.write_text("shard = 2")
    with pytest.raises(CannotProceed, match=r"shard .*not known"):
        load()


def test_the_sample_settings_start_live_once_the_secrets_are_given(load):
    secrets = {name: LIVE[name] for name in ("DATABASE_URL", "ENCRYPTION_KEYS", "CARD__KEY")}
    assert load(CONFIG=str(Path(__file__).parents[2] / "etc/duly.toml"), **secrets).mode == "live"


@pytest.mark.parametrize(
    "channel",
    [
        {"NOTICES__READ_BY_BACKEND": "true"},
        {"MAIL__HOST": "smtp.example.com", "MAIL__SENDER": "payments@example.com"},
        {"WEBHOOKS__A__URL": "https://example.com/a", "WEBHOOKS__A__SECRET": "whsec_" + "a" * 32},
    ],
)
def test_any_one_way_of_telling_people_lets_live_mode_start(load, channel):
    assert load(**LIVE | {"NOTICES__READ_BY_BACKEND": ""} | channel).mode == "live"


@pytest.mark.parametrize(
    ("text", "clients"),
    [("0123", ("0123",)), ("1234", ("1234",)), ("a, b,", ("a", "b")), ('["a", "b"]', ("a", "b"))],
)
def test_the_services_clients_are_given_by_commas_or_as_json(load, text, clients):
    assert load(OAUTH__SERVICE_CLIENTS=text).oauth.service_clients == clients


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LEASE_SECOND": "5"}, "DULY_LEASE_SECOND is not a setting"),
        ({"CARD": "x"}, "DULY_CARD is not a setting"),
        ({"CARD__KYE": "x"}, "DULY_CARD__KYE"),
        ({"LEASE_SECONDS": "soon"}, "DULY_LEASE_SECONDS"),
        ({"API_BIND": "8080"}, "host and a port"),
        ({"API_BIND": "127.0.0.1:9090"}, "a port of its own"),
        ({"CARD__RETRY_DAYS": "1,3"}, r"JSON, like \[1, 3\]"),
        (LIVE | {"CARD__WEBHOOK_SECRET": "sk_live_example"}, "signing secret"),
        ({"CLOCK_START": "2027-01-01"}, "with its offset"),
        ({"DATABASE_URL": "postgresql:///duly"}, "set DULY_MODE"),
        ({"CARD__KEY": "sk_live_example"}, "live key"),
        ({"CARD__URL": "https://API.stripe.com./"}, "real provider"),
        ({"BANK__URL": "https://api.increase.com"}, "real provider"),
        ({"RAILS__WIRE__WINDOWS": windows("12:00", "12:20")}, "overlap"),
        ({"RAILS__WIRE__WINDOWS": windows("21:30")}, "overlaps the next date"),
        ({"RAILS__WIRE__WINDOWS": windows("12:00", buffer_minutes=1)}, "one retry cycle"),
        (
            {"RAILS__WIRE__WINDOWS": windows("12:00", "12:30", buffer_minutes=20)},
            "w1 is open too briefly.* over 30 minutes",
        ),
        ({"RAILS__ACH__WINDOWS": windows("12:00")}, "same_day = false"),
        ({"RAILS__CARD__WINDOWS": windows("12:00")}, "without a break"),
        ({"RAILS__WIRE__WINDOWS": "noon"}, "WINDOWS"),
        ({"RAILS__WIRE__LIMITS": '[{"cents": 5, "since": "2027-01-01"}]'}, "no `since`"),
        (LIVE | {"BANK__KEY": "secret"}, "DULY_BANK__ACCOUNT_ID"),
        (LIVE | {"OAUTH__ISSUER": ""}, "DULY_OAUTH__ISSUER"),
        (LIVE | {"OAUTH__ROLES_CLAIM": "scope"}, "Anyone can ask for a scope"),
        (LIVE | {"OAUTH__SERVICE_CLIENTS": "[backend]"}, "SERVICE_CLIENTS.*JSON list"),
        (LIVE | {"NOTICES__READ_BY_BACKEND": ""}, "Nobody would be told"),
        (LIVE | {"ENCRYPTION_KEYS": ""}, "DULY_ENCRYPTION_KEYS"),
        (LIVE | {"ENCRYPTION_KEYS": "short"}, "32-byte keys"),
        (LIVE | {"CARD__KEY": ""}, "DULY_CARD__KEY"),
        (LIVE | {"DATABASE_URL": ""}, "embedded cluster"),
        (
            LIVE | {"DATABASE_URL": "postgresql://db.example.com/duly?sslmode=require"},
            "verify-full",
        ),
        (LIVE | {"DATABASE_URL": "postgresql://localhost,db.example.com/duly"}, "verify-full"),
        (LIVE | {"DATABASE_URL": "postgresql:///duly?host=db.example.com"}, "verify-full"),
        (LIVE | {"CARD__URL": "http://proxy.example.com"}, "must be https"),
        (LIVE | {"ADMIN_BIND": "0.0.0.0:9090"}, "DULY_TLS__CERT_FILE"),
        (LIVE | {"CLOCK_START": "2027-01-01T00:00:00Z"}, "cannot be moved"),
    ],
)
def test_a_wrong_or_unsafe_setting_stops_the_start(load, variables, message):
    with pytest.raises(CannotProceed, match=message) as refusal:
        load(**variables)
    assert "sk_live_example" not in str(refusal.value)


def test_a_key_that_was_pasted_with_a_space_is_the_same_key(load):
    assert load(CARD__KEY="sk_test_1 ").card.key.get_secret_value() == "sk_test_1"


def test_a_missing_file_of_authorities_is_named(load, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    with pytest.raises(CannotProceed, match=r"SSL_CERT_FILE names .*none\.pem"):
        load()
