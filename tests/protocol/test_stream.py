from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from czsl.data import demo
from czsl.errors import InputError
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import build_stream

NUMBERED = replace(demo.generate(), features=np.arange(3200, dtype=np.float32)[:, None])


def images(part):
    return set(part.features[:, 0].astype(int))


@given(
    st.sampled_from([("static", "stratified"), ("static", "reference"), ("dynamic", "stratified")]),
    st.integers(3, 6),
    st.integers(0, 99),
    st.none() | st.integers(0, 99),
    st.sampled_from(["stream", "prefix"]),
)
def test_no_test_image_is_trained_or_validated_on(kind, tasks, split_seed, order_seed, select_on):
    protocol = Protocol(kind[0], tasks, None, kind[1], split_seed, order_seed, select_on)
    val, test = (build_stream(NUMBERED, protocol, stage) for stage in ("val", "test"))
    # The reference split leaves some classes unseen for good.
    left_over = [NUMBERED.class_names.index(name) for name in test.class_names[test.schedule.seen[-1] :]]
    never_trained_on = set(np.flatnonzero(np.isin(NUMBERED.labels, left_over))) if kind[1] == "reference" else set()
    assert images(val.train)
    assert images(val.held_out)
    assert not images(val.train) & images(val.held_out)
    assert images(val.train) | images(val.held_out) <= images(test.train) | never_trained_on
    if select_on == "stream" and kind[1] == "stratified":  # a final run trains on all that the trials had
        assert images(val.train) | images(val.held_out) == images(test.train)
    assert not (images(val.train) | images(val.held_out) | images(test.train)) & images(test.held_out)
    for stream in (val, test):
        for part in (stream.train, stream.held_out):
            original = NUMBERED.labels[part.features[:, 0].astype(int)]
            assert np.array_equal(stream.attributes[part.labels], NUMBERED.attributes[original])
    if select_on == "prefix":
        assert set(val.class_names) == set(test.class_names[: test.schedule.seen[1]])


def test_the_split_is_64_16_20():
    val, test = (build_stream(NUMBERED, Protocol(tasks=6), stage) for stage in ("val", "test"))
    assert set(np.bincount(val.train.labels)) == {51}
    assert set(np.bincount(val.held_out.labels)) == {13}
    assert set(np.bincount(test.held_out.labels)) == {16}


def test_classes_are_dealt_evenly_to_the_tasks():
    stream = build_stream(NUMBERED, Protocol(tasks=6), "test")
    assert stream.schedule.seen.tolist() == [7, 14, 21, 28, 34, 40]


def test_the_reference_split_is_that_of_the_released_code():
    stream = build_stream(NUMBERED, Protocol(tasks=6, split="reference"), "test")
    assert images(stream.held_out) == set(np.random.RandomState(42).permutation(3200)[:640])
    assert stream.schedule.seen.tolist() == [6, 12, 18, 24, 30, 36]


def test_dynamic_announces_unseen_classes_for_good_and_never_labels_them():
    stream = build_stream(NUMBERED, Protocol("dynamic", 4), "test")
    assert stream.schedule.unseen.tolist() == [[30, 33], [30, 36], [30, 38], [30, 40]]
    assert stream.train.labels.max() == 29
    assert images(stream.held_out) == {*NUMBERED.standard.test_seen, *NUMBERED.standard.test_unseen}


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"tasks": 41}, "cannot fill"), ({"classes": 41}, "has 40"), ({"classes": 12, "select_on": "prefix"}, "needs 8")],
)
def test_a_protocol_that_does_not_fit_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        build_stream(NUMBERED, Protocol(**fields), "val")
