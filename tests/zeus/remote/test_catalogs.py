import json

import pytest

from tests.support.model_server import Status
from tests.support.scripted_zeus import BRIEF, ScriptedZeus, make_catalog
from zeus_nb.errors import ConfigError, LimitError, ServerError, ZeusWarning
from zeus_nb.zeus.protocol.catalog import contract_hash

OWN = "library__default/chat_request_analytics_v2.json"


@pytest.fixture
def root(tmp_path):
    return tmp_path / ".config" / "chat_requests"


def shelve(path, document, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding, newline="\r\n")


def statuses(z):
    return dict(z.sync()[["mode", "status"]].to_numpy().tolist())


def test_a_catalog_is_fetched_once_and_not_saved(zeus, root):
    z = zeus.connect(mode="fraud")
    assert [table.name for table in z.schema.tables] == ["Author", "Book"]
    assert z.catalog.prompt == "Answer from the library."
    [request] = zeus.seen("catalog")
    assert request.path.endswith("?scope=library%2F_default&mode=fraud")
    assert not root.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_used_however_it_was_saved(zeus, root, encoding):
    shelve(root / OWN, make_catalog("Réponds, s’il te plaît."), encoding)
    assert zeus.connect().catalog.prompt == "Réponds, s’il te plaît."
    assert not zeus.seen("catalog")


def test_the_order_of_folders_and_names(zeus, root):
    shelve(root / "shop__default/analytics.json", make_catalog("another scope"))
    assert zeus.connect().catalog.prompt == "Answer from the library."
    for name in ["min/analytics.json", "analytics.json", "chat_request_analytics.json", OWN.replace("/", "/min/"), OWN]:
        shelve(root / name, make_catalog(name))
        assert zeus.connect().catalog.prompt == name


@pytest.mark.parametrize("brief", ["", BRIEF.replace("library/", "shop/").replace("Book", "Bike")])
def test_a_file_without_this_scopes_brief_gets_the_live_one(zeus, root, brief):
    shelve(root / "analytics.json", make_catalog("Mine.", brief=brief))
    z = zeus.connect()
    assert (z.catalog.prompt, z.catalog.brief) == ("Mine.", BRIEF)


def test_base_id(zeus, root):
    with pytest.raises(ConfigError, match="no named base, not base-6"):
        zeus.connect(base_id="base-6").describe()
    shelve(root / "chat_request_analytics_base-6.json", make_catalog("Six.", _lineage={"base_id": "base-6"}))
    assert zeus.connect(base_id="base-6").catalog.prompt == "Six."


def test_a_mode_cannot_name_a_path(zeus):
    with pytest.raises(ConfigError, match="mode"):
        zeus.connect(mode="../config").describe()


def test_sync_writes_the_manifest_and_notices_a_changed_brief(zeus, root):
    z = zeus.connect()
    assert statuses(z) == {"analytics": "synced", "default": "synced"}
    entry = json.loads((root / "manifest.json").read_text())["files"]["library/_default/analytics"]
    assert (entry["path"], entry["hash"]) == (OWN, contract_hash(zeus.catalog))
    assert json.loads((root / OWN).read_text()) == zeus.catalog
    assert statuses(z)["analytics"] == "unchanged"
    assert z.schema.table("Book").column("pages")
    zeus.catalog = make_catalog(brief=BRIEF.replace("pages", "leaves"))
    assert statuses(z)["analytics"] == "synced"
    assert z.schema.table("Book").column("leaves")


@pytest.mark.parametrize("stamp", [None, "md5:stale"])
def test_sync_keeps_a_sound_stamp(zeus, root, stamp):
    shelve(root / OWN, make_catalog("Stamped."))
    zeus.catalog = make_catalog(stamp=stamp)
    z = zeus.connect()
    assert statuses(z)["analytics"] == "kept"
    assert z.catalog.prompt == "Stamped."


def test_one_failure_does_not_stop_a_sync_but_all_do(zeus):
    z = zeus.connect()
    zeus.fail("catalog", lambda request: None if "mode=" in request.path else Status(400), times=2)
    with pytest.warns(ZeusWarning, match="mode default was not synced"):
        assert statuses(z) == {"analytics": "synced", "default": "failed"}
    zeus.fail("catalog", Status(400))
    with pytest.raises(ServerError):
        z.sync()


def test_a_damaged_file_is_named_and_sync_mends_it(zeus, root):
    shelve(root / OWN, {})
    (root / OWN).write_text('{"messages": [')
    (root / "manifest.json").write_text("[")
    z = zeus.connect()
    with pytest.raises(ConfigError, match=r"chat_request_analytics_v2\.json is not valid JSON.*line 1.*sync"):
        z.describe()
    z.sync()
    assert z.describe().entity_type.tolist() == ["Author", "Book"]


def test_another_servers_file_is_not_used(zeus):
    zeus.connect().sync()
    with ScriptedZeus() as other:
        other.catalog = make_catalog("The other server.")
        assert other.connect().catalog.prompt == "The other server."


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        ("catalog", Status(200, b"{", {"Content-Length": 20_000_000})),
        ("verb", Status(200, b"{", {"Content-Length": 70_000_000})),
        ("verb", Status(200, b"[" * 100 + b"]" * 100)),
        ("catalog", Status(200, b"[" * 100_000)),
    ],
)
def test_replies_past_a_limit_are_refused(zeus, route, fault):
    zeus.fail(route, fault)
    with pytest.raises(LimitError):
        zeus.connect().describe()


def test_the_limit_holds_after_decompression(zeus):
    import gzip

    zeus.fail("catalog", Status(200, gzip.compress(b" " * 17 * 2**20, 1), {"Content-Encoding": "gzip"}))
    with pytest.raises(LimitError):
        zeus.connect().describe()


def test_the_source_says_when_only_a_saved_catalog_was_read(zeus):
    live = zeus.connect()
    assert live.schema.tables and not live.source.saved_catalog_only
    live.sync()
    z = zeus.connect()
    assert z.schema.tables and z.source.saved_catalog_only
    z.find("Author")
    assert not z.source.saved_catalog_only
