"""A trial that hangs, leaks or crashes, and helper processes that hang or die."""

import os
import signal
import socket
import threading

import pytest

import czsl
from czsl.execution import timings
from czsl.execution.jobs import Job
from czsl.execution.timings import Timings
from czsl.tracking import sync
from tests.commands import SCRIPTED, free_port, wait_for

SEARCH = ["search", *SCRIPTED, "--sampler", "grid"]
THREE = "x: {choices: [0.2, 0.5, 0.9]}\n"


def test_a_hung_trial_is_named_and_then_times_out_and_the_search_goes_on(work, monkeypatch):
    monkeypatch.setattr(timings, "LEAST_SECONDS", 1)
    monkeypatch.setattr(timings, "TIMES_LONGER", 0.5)  # so that it is named in time, however slowly the others ran
    (work.folder / "space.yaml").write_text(THREE + "text: hangs")
    found = work.call(*SEARCH, "--in-process", "--trial-timeout", 3, "--json")
    assert found.json["trials"] == {"complete": 2, "pruned": 0, "failed": 1}
    assert "(x=0.9) has run for" in found.err
    assert all(words in work.call("logs").out for words in ("longer than --trial-timeout, 3.0 s", "time.sleep(1)"))
    assert "only 3 points" in work.call(*SEARCH, "--in-process").err  # and it does not hang again


@pytest.mark.slow
def test_a_configuration_that_crashes_the_interpreter_is_failed_when_the_search_resumes(work):
    (work.folder / "space.yaml").write_text(THREE + "text: crashes")
    assert work.start(*SEARCH, "--in-process").wait() == -signal.SIGSEGV
    found = work.call(*SEARCH, "--in-process", "--json")
    assert found.json["trials"] == {"complete": 2, "pruned": 0, "failed": 1}
    assert any("killed the interpreter" in line and "x=0.9" in line for line in found.err.splitlines())
    assert "Segmentation fault" in work.call("logs").out
    assert not [*work.folder.glob("runs/results/*.running")]


@pytest.mark.slow
def test_kills_from_outside_never_fail_a_configuration(work):
    (work.folder / "space.yaml").write_text(THREE)
    for _ in range(2):
        work.hold_after(0)
        search = work.start(*SEARCH, "--in-process")
        work.held()
        search.kill()
        search.wait()
    work.release()
    assert work.call(*SEARCH, "--in-process", "--json").json["trials"] == {"complete": 3, "pruned": 0, "failed": 0}


@pytest.mark.slow
def test_a_comparison_needs_one_more_start_for_each_row_that_crashes(work):
    rows = [f"--method=scripted:Scripted x={x} text=crashes" for x in (0.8, 0.9)]
    compare = ["compare", *SCRIPTED[:4], "--method=eszsl", *rows, "--trials=0", "--in-process"]
    assert [work.start(*compare).wait() for _ in range(3)] == [-signal.SIGSEGV, -signal.SIGSEGV, 1]


@pytest.mark.slow
def test_on_ray_a_crash_is_the_configurations_fault_and_counts_as_a_trial(work):
    (work.folder / "space.yaml").write_text(THREE + "text: crashes")
    work.run(*SEARCH, "--trials=3", "--cpus=1")
    (failed,) = (trial for trial in work.trials() if trial.failure)
    assert "Segmentation fault" in failed.failure.message
    assert failed.spends_budget


@pytest.mark.slow
def test_a_worker_that_leaks_or_deadlocks_is_replaced_and_none_outlives_a_killed_tune_driver(work):
    (work.folder / "space.yaml").write_text(
        "x: {choices: [0.5, 0.6, 0.7, 0.8, 0.9]}\ntext: {choices: [leaks, deadlocks, idle]}\n"
    )
    starts = []
    for x, text in ((0.6, "leaks"), (0.7, "leaks"), (0.8, "deadlocks"), (0.9, "idle")):
        (work.folder / f"{x}.yaml").write_text(f"params: {{x: {x}, text: {text}}}")
        starts += ["--start-from", f"{x}.yaml"]
    work.hold_after(5)
    search = work.start(*SEARCH, *starts, "--cpus", 1, "--trials", 5, "--trial-timeout", 8)
    work.held()
    (driver,) = (each for each in work.processes() if "czsl.execution.ray" in each.cmdline())
    driver.kill()
    said = work.finish(search, 1).err
    wait_for(lambda: not work.processes(), "Ray's processes to end")
    assert [trial.state for trial in work.trials()] == ["complete"] * 3 + ["failed", "running"]
    assert "--trial-timeout" in work.trials()[3].failure.message
    assert "Trial 2 (x=0.7 text=leaks) gets a new worker" in said


@pytest.mark.slow
@pytest.mark.mlflow
def test_the_result_comes_before_a_bounded_wait_for_a_hung_server(work, monkeypatch):
    monkeypatch.setattr(sync, "SERVER_SILENCE", 4)
    with socket.create_server(("127.0.0.1", 0)) as server:  # which accepts, and never answers
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        said = work.call(*SEARCH, "--in-process", "--json").err
    assert said.index("The best configuration") < said.index("Waiting for MLflow") < said.index("too slow to answer")


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_dead_mlflow_process_is_restarted_and_the_ui_closes_what_a_killed_search_left_running(work):
    def states():
        return (work.folder / "runs" / "mlflow.db").exists() and [run.info.status for run in work.mlflow()[2]]

    work.hold_after(1)
    search = work.start(*SEARCH, "--in-process")
    work.held()
    (writer,) = (each for each in work.processes() if "sync_process" in " ".join(each.cmdline()))
    writer.kill()
    wait_for(lambda: writer not in work.processes(), "it to die")
    work.hold_after(2)
    wait_for(lambda: states() == ["FINISHED", "FINISHED", "RUNNING"], "its successor to catch up")
    assert work.call("list", "--json").json["running"] == [work.studies()[0].folder.name]
    assert "2, running" in work.call("list").out
    os.kill(search.pid, signal.SIGKILL)
    assert "it is restarted" in work.finish(search, -9).err
    wait_for(lambda: not work.processes(), "its processes to end")
    assert work.call("list", "--json").json["running"] == []
    czsl.load(work.folder / "runs").ui(free_port()).prepare()
    assert states() == ["FINISHED", "FINISHED", "KILLED"]
    assert work.mlflow()[1][0].info.status == "KILLED"


def test_a_timeout_in_process_is_refused_outside_the_main_thread(tmp_path):
    errors = []

    def search():
        with pytest.raises(czsl.InputError) as error:
            czsl.search("demo", "eszsl", in_process=True, trial_timeout="1m", out=tmp_path)
        errors.append(str(error.value))

    (thread := threading.Thread(target=search)).start()
    thread.join()
    assert "main thread" in errors[0]


def test_the_time_left_covers_every_search_and_the_runs_after_them():
    clock = Timings()
    for label in ("a, repeat 1", "a, repeat 2", "b, repeat 1"):
        clock.expect(label, "trial", 10)
        clock.expect(label, "test", 1)
    assert clock.seconds_left(1) is None
    clock.note("a", 9, trial=True, whole=True)
    clock.note("a", 1, trial=True, whole=False)
    clock.note("b", 100, trial=True, whole=True)
    clock.expect("a, repeat 1", "trial", 8)
    assert clock.seconds_left(2) == (18 * 5 + 2 * 9 + 11 * 100) / 2
    assert clock._too_long(Job(0, None, "val", group="b"), 400) is None


def test_each_line_says_the_time_left_unless_it_is_quiet(work, monkeypatch):
    monkeypatch.setattr(Timings, "seconds_left", lambda self, slots: 60 * self._left.total())
    compare = ["compare", "--dataset=demo", "--tasks=2", "--method=eszsl,gp-lda", "--trials=2", "--seeds=1"]
    assert "[1/2; about 5.0 min left] eszsl" in work.call(*compare, "--in-process").err
    quiet = work.call(*SEARCH, "--in-process", "--quiet")
    assert quiet.err.count("trial") == 0
    assert "The best configuration" in quiet.out


def test_a_closed_terminal_stops_a_search_as_sigterm_does(work):
    work.hold_after(1)
    # Under nohup the tests ignore the signal, and the search would inherit that.
    search = work.start(*SEARCH, "--in-process", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    work.held()
    search.send_signal(signal.SIGHUP)
    assert "Interrupted" in work.finish(search, 130).err
    assert [trial.state for trial in work.trials()] == ["complete", "interrupted"]
