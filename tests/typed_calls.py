"""Every public call as a user's program makes it. `test_packaging` gives this file to mypy, and never runs it.

Each line with `wrong` must be rejected: a wrong keyword, a wrong type, and a wrong attribute of what is returned.
"""

from pathlib import Path

import numpy as np

import czsl
from czsl.methods import Icgzsl

data = czsl.Dataset.from_arrays(np.eye(3), [0, 1, 2], {"a": [1.0]}, name="mine")
czsl.Dataset.from_arrays(np.eye(3), [0], np.eye(3), nme="x")  # wrong
czsl.Dataset.from_arrays(np.eye(3), [0], np.eye(3), seed="x")  # wrong
print(data.featurs)  # wrong
czsl.serch("demo")  # wrong

study: czsl.Study = czsl.search(data, Icgzsl, space={"lr": [1, 2]}, trials=5, out=Path("runs"), time_budget="2h")
studies: list[czsl.Study] = czsl.search(["sun", "cub"], method="eszsl", start_from=study)
runs: int = czsl.search("demo", dry_run=True).runs + len(czsl.list_methods().rows)
czsl.list_methods(name="a")  # wrong
czsl.list_methods(3)  # wrong
print(czsl.list_methods().row)  # wrong
czsl.search("demo", trails=5)  # wrong
czsl.search("demo", trials="five")  # wrong
czsl.search("demo", sampler="tpf")  # wrong
print(czsl.search("demo").bets)  # wrong

assert study.best
confirmation: czsl.Confirmation = study.confirm(top=2, in_process=True)
study.confirm(tpo=2)  # wrong
study.confirm(top="2")  # wrong
print(study.confirm().gain.men)  # wrong
study.export("best.yaml", budget=3)  # wrong
study.export(3)  # wrong
print(study.export().valu)  # wrong

run: czsl.Run = czsl.train(config=study.best.config, on="val", seed=1, set={"epochs": 5})
czsl.train("demo", sed=1)  # wrong
czsl.train("demo", on="train")  # wrong
print(czsl.train("demo").metric)  # wrong

comparison: czsl.Comparison = czsl.compare("sun", methods=["eszsl", Icgzsl, {"method": "gp-lda"}], seeds=3)
forecast: czsl.Forecast = czsl.compare("sun", method=["eszsl", "gp-lda"], dry_run=True)
czsl.compare("sun", ["a", "b"], seed_s=3)  # wrong
czsl.compare("sun", ["a", "b"], margin="1")  # wrong
print(czsl.compare("sun", ["a", "b"]).row)  # wrong

comparison = czsl.sweep(data, "gp-lda", vary={"ridge": [0.01, 1]})
czsl.sweep(data, vary={"a": [1]}, sees=2)  # wrong
czsl.sweep(data, vary=[1, 2])  # wrong
print(czsl.sweep(data, vary={"a": [1]}).row)  # wrong

comparison = czsl.experiment("main.yaml", dataset="cub", quick=True)
czsl.experiment("main.yaml", method="eszsl")  # wrong
czsl.experiment(3)  # wrong
print(czsl.experiment("main.yaml").row)  # wrong

passed: bool = czsl.check(Icgzsl, quick=True).passed
czsl.check("eszsl", fast=True)  # wrong
czsl.check(3)  # wrong
print(czsl.check("eszsl").pased)  # wrong

results: czsl.Results = czsl.load("runs")
model: czsl.Model = czsl.load("model.pt")
study = czsl.load("runs").study(dataset="sun", method=Icgzsl)
czsl.load("runs", metod="a")  # wrong
czsl.load(3)  # wrong
print(czsl.load("runs").studys)  # wrong
results.study(datset="sun")  # wrong
results.report(tasks="three")  # wrong
print(results.experiment("main").row)  # wrong

model.predict(np.eye(3), attributes=np.eye(3), class_names=["a", "b", "c"])
model.predict(np.eye(3), names=["a"])  # wrong
model.save(3)  # wrong
print(model.predict_files(features="x.csv").clases)  # wrong

czsl.launch(czsl.Slurm(nodes=2), "compare", dataset="sun", method=["eszsl", "mine.py:Mine"]).submit()
czsl.launch(czsl.Slurm(node=2))  # wrong
czsl.launch("slurm")  # wrong
print(czsl.launch(czsl.KubeRay()).foldr)  # wrong

czsl.doctor(device="cpu").to_dict()
czsl.doctor(devise="cpu")  # wrong
czsl.doctor(device="tpu")  # wrong
print(czsl.doctor().problem)  # wrong

folder: Path = czsl.import_dataset("x.csv", to="birds", attributes="a.csv", drop=["id"]).folder
czsl.import_dataset("x.csv", to="birds", atributes="a.csv")  # wrong
czsl.import_dataset("x.csv", to="birds", seed="0")  # wrong
print(czsl.import_dataset("x.csv", to="birds").foldr)  # wrong
czsl.extract_dataset("photos", to="birds", modl="a")  # wrong
czsl.extract_dataset("photos", to="birds", class_folders="all")  # wrong
print(czsl.extract_dataset("photos", to="birds").foldr)  # wrong
czsl.describe_classes("cub", "names", textmodel="a")  # wrong
czsl.describe_classes("cub", 3)  # wrong
print(czsl.describe_classes("cub", "names").foldr)  # wrong
czsl.load_split("cub", tasks=[50, 50], class_order=czsl.load_dataset("cub").class_names)
czsl.load_dataset("cub", root="a")  # wrong
czsl.load_dataset(3)  # wrong
print(czsl.load_dataset("cub").featurs)  # wrong
czsl.load_split("cub", taks=2)  # wrong
czsl.load_split("cub", "train")  # wrong
print(czsl.load_split("cub").test)  # wrong
czsl.check_dataset("cub", root="a")  # wrong
czsl.check_dataset(3)  # wrong
print(czsl.check_dataset("cub").fact)  # wrong
czsl.fetch_datasets(root="a")  # wrong
czsl.fetch_datasets(3)  # wrong
print(czsl.fetch_datasets().folder)  # wrong
czsl.bundled_experiments(name="a")  # wrong

taught = czsl.load("m.pt").learn([[1.0]], ["owl"], {"owl": [1.0]})
harmonic: float | None = taught.evaluate([[1.0]], ["owl"]).harmonic
uri: str = taught.learn_files(images="new", to="n.pt").register("birds", tag={"team": "vision"})
taught.learn([[1.0]], ["owl"], atributes={})  # wrong
taught.learn_files(image="new")  # wrong
taught.evaluate_files(images=3)  # wrong
print(taught.evaluate_files(images="new").sean)  # wrong
taught.register(nme="a")  # wrong
