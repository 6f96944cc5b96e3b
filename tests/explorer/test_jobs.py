import asyncio
import threading

from explorer.jobs import Jobs
from sim import InputError


def test_a_newer_job_stops_the_older_one_and_takes_its_place():
    outcomes, overtaken, stopped = [], threading.Event(), threading.Event()

    def slow(progress):
        overtaken.wait()
        try:
            progress(1, 2)
        except BaseException:
            stopped.set()
            raise

    async def session():
        jobs = Jobs(outcomes.append)
        jobs.displayed = True
        jobs.start("work", slow, outcomes.append)
        assert jobs.running == {"work": None}
        jobs.start("work", lambda _: "newer", outcomes.append)
        overtaken.set()
        while jobs.running:
            await asyncio.sleep(0.01)

    asyncio.run(session())
    assert stopped.wait(30)
    assert outcomes == ["newer"]


def test_bad_input_in_a_job_becomes_a_message():
    def refuse(_):
        raise InputError("too large")

    messages = []
    jobs = Jobs(messages.append)
    jobs.start("work", refuse, messages.append)
    assert (messages, jobs.running) == (["too large"], {})


def test_work_that_fails_because_the_server_has_ended_leaves_no_traceback(caplog):
    ended, threads = threading.Event(), []

    def work(_):
        threads.append(threading.current_thread())
        ended.wait()
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    async def session():
        jobs = Jobs(print)
        jobs.displayed = True
        jobs.start("work", work, print)
        while not threads:
            await asyncio.sleep(0.01)

    asyncio.run(session())
    ended.set()
    threads[0].join()
    assert not caplog.records
