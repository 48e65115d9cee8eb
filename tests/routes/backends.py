"""Backends on the mock upstream, which go only as far as a test lets them."""

import threading
from dataclasses import dataclass

from tests.auth.logins import user_of
from tests.support import wait_until

STEPS = 9


class ChatBackend:
    """Sends three numbered words, waits for `gate`, and sends two more."""

    def __init__(self, upstream, path="/chat"):
        self.gate = threading.Event()
        upstream.route(path, self._stream)
        upstream.route("/stop", lambda call: call.respond({}))

    def _stream(self, call):
        call.numbered(3)
        call.wait(self.gate)
        call.numbered(2, start=3)
        call.event({"type": "complete"})


def task_upstream(upstream, **settings):
    return {
        "dialect": "task",
        "url": f"{upstream.url}/task",
        "attach_url": f"{upstream.url}/task/runs/{{run_id}}/stream?thread_id={{thread_id}}",
        "cancel_url": f"{upstream.url}/task/runs/{{run_id}}/cancel",
        "forward_headers": ["Authorization"],
    } | settings


@dataclass
class Job:
    run_id: str
    user: str
    #: How many steps are done. A test raises it.
    done: int
    cancelled: bool = False

    @property
    def result(self):
        return {"report": f"of {self.run_id}"}

    def finish(self):
        self.done = STEPS


class TaskBackend:
    """Its jobs outlive connections, belong to their submitters, and replay on an attach."""

    def __init__(self, upstream):
        self.jobs, self.head_start = [], 2
        upstream.route("*/task", self.submit)
        upstream.route("*/task/runs/*/stream", self.attach)
        upstream.route("*/task/runs/*/cancel", self.cancel)

    def job(self, number=1):
        return wait_until(lambda: self.jobs[number - 1 :], "a job")[0]

    def submit(self, call):
        self.report(call, self.begin(call))

    def begin(self, call):
        job = Job(f"job-{len(self.jobs) + 1}", user_of(call), self.head_start)
        self.jobs.append(job)
        call.event({"run_id": job.run_id, "thread_id": f"thread-of-{job.run_id}"}, "meta")
        return job

    def attach(self, call):
        if job := self._find(call):
            self.report(call, job)

    def cancel(self, call):
        if job := self._find(call):
            job.cancelled = True
            call.respond({})

    def report(self, call, job):
        for step in range(1, STEPS + 1):
            while job.done < step:
                call.pause(0.005)
            call.event(progress(step), "progress")
        call.event(job.result, "result")

    def _find(self, call):
        job = next((job for job in self.jobs if job.run_id == call.path.split("/")[-2]), None)
        if job and job.user == user_of(call):
            return job
        return call.respond({"error": "no"}, 403 if job else 404)


def progress(step, node=None):
    return {"node": node or f"node{step}", "completed": step, "total": STEPS}
