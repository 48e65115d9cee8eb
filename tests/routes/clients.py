"""Front ends as they exist, each with its own habits and no knowledge of the gateway."""

import json

import httpx


def _lines(response):
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(bytes.decode, lines)


class ChatPage:
    """Splits on LF, reads `data: ` lines, switches on `type`, and never looks at the status."""

    def __init__(self, http, conversation="c1", path="/api/chat"):
        self.http, self.conversation, self.path = http, conversation, path
        self.text, self.errors, self.done = "", [], False

    def send(self, message=None):
        """Without a message, this is what a page does when it loads."""
        query = {"agentType": "helper", "conversationId": self.conversation}
        query |= {} if message is None else {"message": message}
        request = self.http.build_request("GET", f"{self.path}/stream", params=query)
        self._response = self.http.send(request, stream=True)
        self._lines = _lines(self._response)
        self.text, self.errors, self.done = "", [], False
        return self

    def read(self, until=None):
        """Reads to `[DONE]`, or until the text is `until`."""
        for line in self._lines:
            if line == "data: [DONE]":
                self.done = True
                break
            event = json.loads(line[6:]) if line.startswith("data: ") else {}
            if event.get("type") == "text":
                self.text += event["content"]
            elif event.get("type") == "error":
                self.errors.append(event)
            if self.text == until:
                return self
        self.close()
        return self

    def stop(self):
        return self.http.get(f"{self.path}/stop", params={"conversationId": self.conversation})

    def close(self):
        self._response.close()


class TaskPage:
    """Switches on the `event:` name. Keeps two ids in `storage` across a reload, and no cursor."""

    def __init__(self, http, path="/api/task", storage=None):
        self.http, self.path, self.storage = http, path, {} if storage is None else storage
        self.names, self.steps, self.result, self.error, self.cached = [], [], None, None, False
        self._lines = iter(())

    def submit(self, body, **query):
        return self._open("POST", self.path, json=body, params=query)

    def reload(self):
        """The page that comes after a refresh."""
        self.close()
        return self.second_tab()

    def second_tab(self):
        page = TaskPage(self.http, self.path, dict(self.storage))
        return page._open("GET", page._about_run("stream"))

    def cancel(self):
        return self.http.post(self._about_run("cancel"))

    def read(self, steps=None):
        """Reads to the end of the stream, or until it has had so many steps."""
        try:
            while steps is None or len(self.steps) < steps:
                self._take_event()
        except StopIteration:  # a clean close: an unfinished run is picked up at the next load
            self.close()
        except httpx.TransportError:
            self.storage.clear()
        return self

    def close(self):
        self._response.close()

    def _about_run(self, what):
        url = f"{self.path}/runs/{self.storage['run_id']}/{what}"
        return httpx.URL(url, params={"thread_id": self.storage["thread_id"]})

    def _open(self, method, url, **options):
        request = self.http.build_request(method, url, **options)
        response = self._response = self.http.send(request, stream=True)
        self.status = response.status_code
        if self.status != 200:
            self.error = json.loads(response.read())
        elif response.headers["Content-Type"].startswith("application/json"):
            self.result, self.cached = json.loads(response.read()), True
        else:
            self._lines = _lines(response)
            if method == "POST":
                self._take_event()
        return self

    def _take_event(self):
        fields = {}
        while (line := next(self._lines)) or "data" not in fields:
            name, _, value = line.partition(": ")
            fields[name] = value
        name, data = fields.get("event"), json.loads(fields["data"])
        self.names.append(name)
        if name == "meta":
            self.storage.update(run_id=data["run_id"], thread_id=data["thread_id"])
        elif name == "progress":
            self.steps.append(data["completed"])
        elif name == "result":
            self.result = data
        elif name == "error":
            self.error = data
