"""A magic's errors and the doctor speak of what the user just did, in the magic's own terms."""

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, Status
from tests.support.scripted_zeus import SCOPE, TOKEN, ScriptedZeus


@pytest.mark.parametrize(
    ("reply", "flags", "mend"), [(Status(401), "", "--api-key-env"), (Hang(), "--timeout 0.2", "--timeout")]
)
def test_a_models_error_names_a_flag(shell, llm, reply, flags, mend):
    llm.script([reply])
    with pytest.raises(zn.ModelError, match=mend) as raised:
        shell.run(f"%zeus model m --base-url {llm.url} {flags}\n%zeus connect orders\n%zeus ask Total?")
    assert "=" not in str(raised.value)


def test_a_missing_token_names_its_variable(shell):
    with ScriptedZeus() as zeus, pytest.raises(zn.ConfigError, match="ZEUS_BEARER_TOKEN") as raised:
        shell.run(f"%zeus connect {zeus.url} --scope a/b --auth bearer")
    assert "token=" not in str(raised.value)


def test_ambiguous_dates_name_the_flag(shell, tmp_path, recwarn):
    (tmp_path / "t.csv").write_text("day,n\n01/02/2024,1\n03/04/2024,2\n")
    shell.run("%zeus connect t.csv\n%zeus sql select day from t")
    told = " ".join(str(warning.message) for warning in recwarn)
    assert "--dates dmy" in told
    assert "dates=" not in told


def test_connecting_to_a_stopped_server_says_that_only_the_saved_catalog_was_read(shell, monkeypatch, capsys):
    monkeypatch.setenv("ZEUS_BEARER_TOKEN", TOKEN)
    with ScriptedZeus() as zeus:
        connect = f"%zeus connect {zeus.url} --scope {SCOPE} --auth bearer"
        shell.run(f"{connect}\n%zeus sync")
    capsys.readouterr()
    shell.run(connect)
    said = capsys.readouterr().out
    assert "saved catalog" in said
    assert "Connected" not in said


def test_the_doctor_checks_a_connection_that_failed(shell, monkeypatch):
    shell.run("%zeus connect orders")
    monkeypatch.setenv("ZEUS_BEARER_TOKEN", "wrong")
    with ScriptedZeus() as zeus:
        with pytest.raises(zn.AuthError):
            shell.run(f"%zeus connect {zeus.url} --scope {SCOPE} --auth bearer")
        assert [check.name for check in shell.run("%zeus doctor").checks if not check.passed] == ["login"]
    with pytest.raises(zn.DataError):
        shell.run("%zeus connect nowhere.csv")
    assert "nowhere.csv" in str(shell.run("%zeus doctor"))
    assert shell.run("%zeus connect orders\n%zeus doctor").ok
