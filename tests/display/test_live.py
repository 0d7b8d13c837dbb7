from tests.support.results import MARKUP, page, seen, trace_of
from zeus_nb.agent import events
from zeus_nb.display import LiveView, progress_bundle, status_bundle


def test_streamed_text_is_repainted_a_few_times_a_second_at_a_bounded_size():
    now = 0.0
    view = LiveView(clock=lambda: now)
    sizes = []
    for piece in range(10_000):
        now = piece / 1000
        view.add(events.TextStreamed(text=f"word{piece} "))
        if view.due():
            sizes.append(len(view.bundle()["text/html"]))
    assert 40 <= len(sizes) <= 50
    assert max(sizes) < 4000
    assert seen(view.bundle()).endswith("word9999")
    assert "not yet checked" in seen(view.bundle())


def test_a_wait_is_shown_at_once_and_only_once():
    view = LiveView(clock=lambda: 0.0)
    view.add(events.RoundStarted(round=1, chooser="qwen3"))
    assert not view.due()
    view.add(events.ModelRequested(round=1, body={}))
    assert view.due()
    assert not view.due()
    assert view.line() == "Asking qwen3…"


def test_a_new_request_voids_the_draft():
    view = LiveView()
    view.add(events.TextStreamed(text="It is 42"))
    view.add(events.ModelRequested(round=1, body={}))
    assert "42" not in seen(view.bundle())


def test_finished_calls_are_listed():
    view = LiveView()
    for event in trace_of().events:
        view.add(event)
    assert view.bundle()["text/plain"].splitlines()[:2] == [
        "find failed: No table called airline.",
        "sql: 200 rows (incomplete) in 250 ms",
    ]


def test_progress_counts_when_it_can():
    counting = progress_bundle("Syncing", 3, 1200)
    assert counting["text/plain"] == "Syncing (3 of 1,200)"
    assert (page(counting).progress["value"], page(counting).progress["max"]) == ("3", "1200")
    assert not page(progress_bundle("Reading")).progress.has_attr("value")


def test_markup_in_a_message_shows_as_text():
    view = LiveView()
    view.add(events.Progressed(message=MARKUP))
    view.add(events.ToolFailed(call_id="a", name="sql", error=MARKUP, seconds=0))
    view.add(events.TextStreamed(text=MARKUP))
    for bundle, times in [(view.bundle(), 3), (status_bundle(MARKUP, [MARKUP]), 2), (progress_bundle(MARKUP), 1)]:
        assert seen(bundle).count(MARKUP) == times
