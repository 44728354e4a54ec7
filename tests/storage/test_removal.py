"""A comparison's searches are listed under the comparison, and are removed with it unless something else needs them."""

import pytest

import czsl

SMALL = {"classes": 12, "tasks": 3, "in_process": True, "no_mlflow": True}


@pytest.fixture
def results(work):
    return czsl.Results(work.folder / "runs")


def compare(results, other="gp-lda"):
    return czsl.compare("demo", ["eszsl", other], trials=1, seeds=2, out=results.out, **SMALL)


def stored(results):
    return {folder.name for folder in results.out.glob("studies/*")}


def searches(comparison, row):
    return {repeat.study for repeat in comparison.record.cells[row].repeats}


def test_the_list_counts_a_comparisons_searches_in_its_row(work, results):
    comparison = compare(results)
    own = czsl.search("demo", "eszsl", trials=1, out=results.out, **SMALL)
    printed = work.call("list").out
    assert [study.id for study in work.studies() if study.id in printed] == [own.id]
    (line,) = [line for line in printed.splitlines() if line.startswith(comparison.id)]
    assert line.split()[2] == "4"
    assert len(work.call("list", "--json").json["studies"]) == 5


def test_nothing_is_left_of_a_removed_comparison(work, results):
    said = work.call("remove", compare(results).id, "--yes").err
    assert "4 searches" in said
    assert not stored(results)
    assert results.runs.empty


def test_the_searches_of_a_row_that_failed_are_removed_too(work, results):
    failing = {"method": f"{work.folder}/scripted.py:Scripted", "set": {"fail_above": -1}}
    comparison = compare(results, {**failing, "space": {"x": {"low": 0, "high": 1}}})
    assert comparison.errors
    results.remove(comparison.id)
    assert not stored(results)


def test_a_search_that_the_user_also_ran_is_kept_with_its_runs(results):
    comparison = compare(results)
    repeat = comparison.record.cells[0].repeats[0]
    seed = repeat.recipe.seed
    own = czsl.search("demo", "eszsl", trials=1, seed=seed, validation_seed=seed, out=results.out, **SMALL)
    assert own.folder.name == repeat.study
    results.remove(comparison.id)
    assert stored(results) == {repeat.study}
    assert set(results.runs["run"]) == own.record.runs()


def test_a_search_that_the_user_tested_is_kept(results):
    comparison = compare(results)
    name = comparison.record.cells[0].repeats[0].study
    results.study(name).confirm(top=1, seeds=1, test_seeds=2, in_process=True, no_mlflow=True)
    results.remove(comparison.id)
    assert stored(results) == {name}


def test_a_shared_search_goes_with_the_last_comparison(results):
    first = compare(results)
    second = compare(results, "gp-lda shrink=0.5")
    assert searches(first, 0) == searches(second, 0)
    results.remove(first.id)
    assert stored(results) == searches(second, 0) | searches(second, 1)
    results.remove(second.id)
    assert not stored(results)


def test_an_interrupted_comparison_keeps_the_searches_that_it_shares(results):
    first = compare(results)
    second = compare(results, "gp-lda shrink=0.5")
    (second.record.folder / "experiment.json").unlink()  # which is written last
    results.remove(first.id)
    assert stored(results) == searches(second, 0) | searches(second, 1)


def test_no_search_is_removed_while_another_comparison_is_damaged(results):
    first = compare(results)
    second = compare(results, "gp-lda shrink=0.5")
    (second.record.folder / "experiment.json").write_text("{")
    before = stored(results)
    results.remove(first.id)
    assert stored(results) == before


def test_a_comparison_of_an_earlier_release_takes_its_searches_along(results):
    comparison = compare(results)
    (comparison.record.folder / "studies.txt").unlink()
    results.remove(comparison.id)
    assert not stored(results)
