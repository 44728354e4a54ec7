"""Which study a command takes when several match."""

import czsl


def test_an_export_takes_the_best_study_that_fits_the_memory_budget(work):
    small = {"classes": 12, "tasks": 3, "trials": 1, "in_process": True, "no_mlflow": True, "out": work.folder / "runs"}
    czsl.search("demo", "class-norm", set={"epochs": 10, "buffer_size": 500}, **small)
    czsl.search("demo", "class-norm", set={"epochs": 1, "buffer_size": 20}, **small)
    assert work.call("export", "--json").json["config"]["params"]["buffer_size"] == 500
    for destination in ([], ["--to=small.yaml"]):
        found = work.call("export", "--memory-budget=100", *destination, "--json").json
        assert found["config"]["params"]["buffer_size"] == 20
    assert "fits" in work.call("export", "--memory-budget=5", code=2).err
