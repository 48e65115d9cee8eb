"""What the LangGraph tests share."""

import json
import uuid

from tests.support import wait_until

KINDS = ("aegra", "dev")
NODES = [f"n{number}" for number in range(1, 10)]


class Script:
    """Steers the runs whose input names its folder: see servers/graphs.py."""

    def __init__(self, folder):
        self._folder = folder

    def chat(self, tokens=5, hold=None, pause=0):
        """The question for the graph `chat`, which then waits before the token `hold`."""
        self.hold(hold)
        return json.dumps({"script": str(self._folder), "tokens": tokens, "pause": pause})

    def job(self, hold=None):
        """The input of the other graphs, which then wait before the node `hold`."""
        self.hold(hold)
        return {"script": str(self._folder), "steps": []}

    def hold(self, step):
        if step is not None:
            (self._folder / f"hold-{step}").touch()

    def release(self):
        for hold in self._folder.glob("hold-*"):
            hold.unlink()

    @property
    def journal(self):
        path = self._folder / "journal"
        return path.read_text().split() if path.exists() else []

    def wait_for(self, step):
        wait_until(lambda: str(step) in self.journal, f"the graph to note {step}")


def config(urls, **settings):
    """For each name, the `langgraph` route /NAME, and /NAME-task, /NAME-chat and /NAME-ag-ui."""
    upstreams, routes = {}, []
    for name, url in urls.items():
        upstream = upstreams[name] = {"dialect": "langgraph", "url": url, **settings}
        job = {"nodes": NODES, "defaults": {"assistant_id": "pipeline"}}
        upstreams[f"{name}-task"] = upstream | job
        upstreams[f"{name}-chat"] = upstream | {"defaults": {"assistant_id": "chat"}}
        routes += [
            {"path": f"/{name}", "protocol": "langgraph", "upstream": name},
            {"path": f"/{name}-task", "protocol": "task", "upstream": f"{name}-task"},
            {"path": f"/{name}-chat", "protocol": "chat", "upstream": f"{name}-chat"},
            {"path": f"/{name}-ag-ui", "protocol": "ag-ui", "upstream": f"{name}-chat"},
        ]
    return {"upstreams": upstreams, "routes": routes}


def new_thread():
    return str(uuid.uuid4())


def ask(question="hi", graph="chat", **run):
    return {"assistant_id": graph, "input": {"messages": [["human", question]]}, **run}


def job(input, graph="pipeline", **run):
    return {"assistant_id": graph, "input": input, **run}


def start(client, route, thread, run):
    return client.sse("POST", f"/{route}/threads/{thread}/runs/stream", json=run)


def place(stream):
    """The run's path under the route."""
    return stream.response.headers["content-location"]


def join(client, route, run_path, cursor="-1", **params):
    url = f"/{route}{run_path}/stream"
    return client.sse("GET", url, headers={"Last-Event-ID": cursor}, params=params)


def names(frames):
    return [frame.event for frame in frames]


def said(frames):
    """The model's tokens in `messages` frames."""
    chunks = (frame.json[0] for frame in frames if frame.event == "messages")
    return "".join(chunk["content"] for chunk in chunks if chunk["type"] == "AIMessageChunk")
