import json

import numpy as np
import pytest

from czsl.api.model_inputs import Candidates
from czsl.data.about import About
from czsl.data.arrays import described
from czsl.errors import InputError
from czsl.ingest.class_lists import named_labels, read_class_order
from czsl.ingest.descriptions import read_attributes
from czsl.ingest.tables import Hints

NAMES = ["barn owl", "wren", "rook"]
IDS = ["n01440000", "n01440731", "n01441462"]
KERAS = json.dumps({str(number): [IDS[number], NAMES[number]] for number in range(3)})
NUMBERED_IDS = "".join(f"{number}\t{IDS[number]}\t{NAMES[number]}\n" for number in range(3))
LISTS = {
    "indented.json": json.dumps(dict(enumerate(NAMES)), indent=4),
    "unordered.json": '{"2": "rook", "0": "barn owl", "1": "wren"}',
    "list.json": json.dumps(NAMES, indent=1),
    "class_indices.json": '{"rook": 2, "barn owl": 0, "wren": 1}',
    "imagenet_class_index.json": KERAS,
    "config.json": json.dumps({"model_type": "vit", "id2label": dict(enumerate(NAMES))}),
    "yolo.yaml": "path: data\nnames:\n  0: barn owl\n  1: wren\n  2: rook\n",
    "list.yaml": "# birds\n- barn owl\n- wren\n- rook\n",
    "printed.txt": "{0: 'barn owl',\n 1: 'wren',\n 2: 'rook'}",
    "lines.txt": "barn owl\nwren\nrook\n",
    "header.csv": "class_name\nbarn owl\nwren\nrook\n",
    "numbered.csv": 'id;species\n0;"barn owl"\n1;wren\n2;rook\n',
    "floats.csv": "2.0,rook\n0.0,barn owl\n1E+00,wren\n",
    "numbers last.csv": "rook,2\nbarn owl,0\nwren,1\n",
    "numbers after a space.txt": "rook 2\nbarn owl 0\nwren 1\n",
    "ids.txt": NUMBERED_IDS,
}


def listing(folder, name, text):
    (folder / name).write_text(text)
    return Hints(class_names=folder / name)


@pytest.mark.parametrize("name", LISTS)
def test_each_number_gets_its_own_name(tmp_path, name):
    assert named_labels(["0", "1", "2"], listing(tmp_path, name, LISTS[name])) == NAMES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("numbered.txt", NUMBERED_IDS),
        ("synsets.txt", "n01441462 rook\nn01440000 barn owl\nn01440731 wren\n"),
        ("ids.json", json.dumps(dict(zip(IDS, NAMES, strict=True)))),
        ("imagenet_class_index.json", KERAS),
    ],
)
def test_each_id_gets_its_own_name(tmp_path, name, text):
    assert named_labels(IDS, listing(tmp_path, name, text)) == NAMES


def test_a_name_keeps_its_synonyms(tmp_path):
    hints = listing(tmp_path, "names.txt", "tench, Tinca tinca\ngoldfish, Carassius auratus\nhen\n")
    assert named_labels(["0", "2"], hints) == ["tench, Tinca tinca", "hen"]


def test_the_rows_of_a_matrix_follow_the_numbers_of_a_json_object(tmp_path):
    np.save(tmp_path / "attributes.npy", [[0.5, 0.25], [1.5, 0.75], [2.5, 0.125]])
    hints = listing(tmp_path, "names.json", LISTS["unordered.json"])
    assert read_attributes(tmp_path / "attributes.npy", NAMES, hints).names == NAMES


@pytest.mark.parametrize(
    ("name", "text", "labels", "message"),
    [
        ("names.txt", "crane\ngull\ncrane\n", "012", "labels 0 and 2 the same name, 'crane'"),
        ("names.txt", "c0,crane\nc1,gull\nc2,crane\n", ["c0", "c1", "c2"], "labels c0 and c2 the same name"),
        ("names.txt", "species\nowl\nwren\nrook\n", "012", "'species', is a title"),
        ("names.txt", "0 owl\n1 wren\n1 rook\n", "01", "names the label 1 twice"),
        ("names.txt", NUMBERED_IDS, [*IDS, "n09999999"], "no name for the label 'n09999999'"),
        ("names.json", '{"0": "owl",', "0", "not valid JSON"),
        ("names.json", '{"0": "owl", "1": null}', "01", "must hold a list of names"),
    ],
)
def test_a_list_that_would_misname_a_class_is_refused(tmp_path, name, text, labels, message):
    with pytest.raises(InputError, match=message):
        named_labels(list(labels), listing(tmp_path, name, text))


def test_a_homonym_without_images_does_no_harm(tmp_path):
    assert named_labels(["0", "1"], listing(tmp_path, "names.txt", "0 crane\n1 gull\n2 crane\n")) == ["crane", "gull"]


def test_two_typed_classes_of_one_name_are_refused():
    about = About(text_model="some/model", only_text=True)
    with pytest.raises(InputError, match="describes 'crane' in two ways"):
        Candidates(["gull"], np.ones((1, 2))).with_typed(["crane: a bird", "crane: a machine"], about)


def test_two_rows_of_attributes_of_one_name_are_refused():
    with pytest.raises(InputError, match="same name, 'crane'"):
        described(np.eye(3), ["crane", "gull", "crane"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("order.yaml", "class_order: [2, 0, 1]\n"),
        ("order.yml", "dataset: cifar\nclass_order:\n  - 2\n  - 0\n  - 1\n"),
        ("order.yaml", "- 2\n- 0\n- 1\n"),
        ("order.json", "[2, 0, 1]"),
        ("order.json", '{"class_order": [2, 0, 1]}'),
        ("order.txt", "[2, 0, 1]\n"),
    ],
)
def test_a_class_order_in_json_or_yaml(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_class_order(tmp_path / name) == ["2", "0", "1"]


def test_a_class_in_yaml_keeps_its_spelling(tmp_path):
    (tmp_path / "order.yaml").write_text("[007, true, 1.10]")
    assert read_class_order(tmp_path / "order.yaml") == ["007", "true", "1.10"]


def test_several_class_orders_in_one_file_are_refused(tmp_path):
    (tmp_path / "order.yaml").write_text("order: [[2, 0, 1], [0, 1, 2]]")
    with pytest.raises(InputError, match="one list of classes"):
        read_class_order(tmp_path / "order.yaml")


def test_a_number_that_tells_names_apart_stays_in_the_name(tmp_path):
    names = ["type 2", "type 1", "type 3"]
    assert named_labels(["0", "1", "2"], listing(tmp_path, "names.txt", "\n".join(names))) == names


@pytest.mark.parametrize("form", [list, lambda names: {name: label for label, name in enumerate(names)}])
def test_numbers_as_names_are_refused_only_if_a_loader_has_renumbered_them(tmp_path, form):
    labels = [str(number) for number in range(12)]
    assert named_labels(labels, listing(tmp_path, "names.json", json.dumps(form(labels)))) == labels
    with pytest.raises(InputError, match="names its classes by numbers"):
        named_labels(labels, listing(tmp_path, "names.json", json.dumps(form(sorted(labels)))))
