"""Any events in any order, as careless backends and interleaved sources produce them."""

from hypothesis import strategies as st

from gateway import events as ev

_WORDS = st.sampled_from(["a", "", '"%s\n', ":null", "🌱", "{}", '[{"url":"u"},{"title":"t"}]'])
_IDS = st.sampled_from(["a", "b", ""])
_VALUES = st.sampled_from([None, 0, "x", {"a": None}])
_FIELDS = {
    ev.Text: [_WORDS],
    ev.Thinking: [_WORDS],
    ev.ToolStart: [_IDS, _IDS],
    ev.ToolArgs: [_IDS, _WORDS],
    ev.ToolEnd: [_IDS, _IDS, _VALUES],
    ev.Reference: [_WORDS],
    ev.Recommend: [_WORDS],
    ev.Progress: [_WORDS, st.just(1), st.just(2)],
    ev.Result: [_VALUES],
    ev.Usage: [st.just(1), st.just(2)],
    ev.Custom: [_WORDS | st.just("interrupt"), _VALUES],
    ev.SourceEnd: [st.just("completed")],
    ev.Error: [_WORDS, _WORDS],
}

EVENTS = st.one_of(
    st.builds(kind, *fields, source=st.sampled_from([None, "s"]))
    for kind, fields in _FIELDS.items()
)
ENDS = [
    *(ev.Complete("completed", reason) for reason in (None, "tool_calls", "length", "new")),
    *(ev.Complete(status) for status in ("failed", "cancelled", "interrupted")),
]
