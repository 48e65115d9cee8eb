"""Loaded by Schemathesis. Made-up upstream names would keep every start from getting anywhere."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        sources = case.body.get("sources")
        for source in [case.body, *(sources if isinstance(sources, list) else [])]:
            name = source.get("upstream") if isinstance(source, dict) else None
            if isinstance(name, str) and 0 < len(name) < 20:
                source["upstream"] = ("chat", "task")[len(name) % 2]
