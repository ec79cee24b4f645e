import gc
import math
import struct
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from customop.guards import GetAttrGuardAccessor, GetItemGuardAccessor, RootGuardManager


def equal_to(value):
    root = RootGuardManager()
    root.add_equals_match_guard(value)
    return root


def nan(payload):
    return struct.unpack("d", struct.pack("Q", 0x7FF8 << 48 | payload))[0]


@pytest.fixture
def tree():
    root = RootGuardManager()
    root.add_type_match_guard(id(SimpleNamespace), ["type(box) is SimpleNamespace"])
    root.getattr_manager("size", 3).add_lambda_guard(lambda size: size > 2, ["box.size > 2"])
    root.getattr_manager("tags", None).getitem_manager(0).add_equals_match_guard("new")
    return root


def test_a_tree_checks_a_value_and_its_parts(tree):
    assert tree.check(SimpleNamespace(size=3, tags=["new", "other"])) is True
    assert tree.check(SimpleNamespace(size=2, tags=["new"])) is False
    assert not tree.check(SimpleNamespace(size=3, tags=["old"]))
    assert not tree.check("box")


def test_a_key_leads_to_the_same_child_each_time(tree):
    size = tree.getattr_manager("".join(["si", "ze"]))
    assert size is tree.getattr_manager("size")
    assert [len(each.get_leaf_guards()) for each in (tree, size)] == [1, 1]
    assert tree.getitem_manager("size") is not size
    assert tree.getitem_manager((1, "a")) is tree.getitem_manager((1, "a"))
    accessors = tree.get_accessors()
    assert [*map(type, accessors)] == [GetAttrGuardAccessor] * 2 + [GetItemGuardAccessor] * 2
    assert accessors[0].get_manager() is size
    assert accessors[0].repr() == "GetAttrGuardAccessor(size)"
    assert repr(accessors[2]) == "GetItemGuardAccessor('size')"


@pytest.mark.parametrize(
    ("fields", "executed", "reason"),
    [
        ({"size": 1}, 2, "value.size: box.size > 2 failed: got 1"),
        ({"size": "a"}, 2, "value.size: box.size > 2 failed: got 'a', which raised TypeError("),
        ({}, 1, "value.size: cannot be read: AttributeError("),
        ({"size": 3, "tags": []}, 2, "value.tags[0]: cannot be read: IndexError("),
        ({"size": 3, "tags": {}}, 2, "value.tags[0]: cannot be read: KeyError(0)"),
        ({"size": 3, "tags": ["old"]}, 3, "value.tags[0]: equals 'new' failed: got 'old'"),
    ],
)
def test_a_verbose_check_says_which_guard_failed_and_why(tree, fields, executed, reason):
    value = SimpleNamespace(**fields)
    assert tree.check(value) is False
    info = tree.check_verbose(value)
    assert (info.result, bool(info), info.num_guards_executed) == (False, False, executed)
    assert info.reason.startswith(reason)
    assert info.verbose_code_parts == ["box.size > 2" if "> 2" in reason else info.reason]


def test_a_verbose_check_that_passes_blames_nothing(tree):
    info = tree.check_verbose(SimpleNamespace(size=3, tags=("new",)))
    assert (info.result, info.num_guards_executed) == (True, 3)
    assert (info.reason, info.verbose_code_parts) == ("", [])


def test_a_tree_prints(tree):
    assert str(tree).splitlines() == [
        "value",
        "  type(box) is SimpleNamespace",
        "  .size",
        "    box.size > 2",
        "  .tags",
        "    [0]",
        "      equals 'new'",
    ]


def test_a_leaf_guard_can_be_called_alone(tree):
    (guard,) = tree.getattr_manager("size").get_leaf_guards()
    assert [guard(3), guard(1), guard(None)] == [True, False, False]
    assert guard.verbose_code_parts() == ["box.size > 2"]


@pytest.mark.parametrize("given_as", [int, id(int)], ids=["type", "id"])
def test_a_type_guard_refuses_subclasses(given_as):
    root = RootGuardManager()
    root.add_type_match_guard(given_as)
    assert [root.check(value) for value in (1, True, 1.0)] == [True, False, False]


def test_an_id_guard_refuses_an_equal_object():
    root, value = RootGuardManager(), [1]
    root.add_id_match_guard(id(value))
    assert [root.check(value), root.check([1])] == [True, False]


def distinct_values():
    return [
        *(0, 1, -1, True, 1.0, np.int64(1), np.float64(1), np.float32(1), 1 + 0j, "1", b"1", None),
        *(0.0, -0.0, np.float32(0), np.float32(-0.0), complex(0, 0), complex(0, -0.0), math.inf),
        *(nan(0), nan(1), -nan(0), np.float32("nan"), 2**63 - 1, 2**63, -(2**63), 2**64 - 1),
        *((1,), [1], (True,), (1, 1), (), ((0.0,),), ((-0.0,),), [nan(0)], {1}, frozenset({1})),
        *({"a": 0.0}, {"a": -0.0}, {"b": 0.0}, {"a": 0.0, "b": 0.0}, np.dtype("f4"), "\ud800"),
    ]


def test_equality_tells_apart_types_and_the_bits_of_floats():
    for position, value in enumerate(distinct_values()):
        root = equal_to(value)
        assert [i for i, other in enumerate(distinct_values()) if root.check(other)] == [position]


PLAIN = st.recursive(
    st.sampled_from([0, 1, True, 1.0, 0.0, -0.0, math.nan, "", "a", None, 2**70]),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(PLAIN, PLAIN)
def test_both_checks_pass_exactly_for_values_that_print_alike(first, second):
    root = equal_to(first)
    assert root.check(first)
    assert root.check(second) == root.check_verbose(second).result == (repr(first) == repr(second))


def test_a_guard_keeps_the_value_as_it_was():
    value = [{"a": [1]}, {2}]
    root = equal_to(value)
    value[0]["a"].append(2)
    value[1].clear()
    assert [root.check(value), root.check([{"a": [1]}, {2}])] == [False, True]


def test_values_that_cannot_be_guarded_are_refused():
    with pytest.raises(TypeError, match=r"got numpy\.ndarray; use add_lambda_guard"):
        equal_to(np.zeros(2))
    with pytest.raises(TypeError, match="expected a type or its id"):
        RootGuardManager().add_type_match_guard("int")
    (endless := []).append(endless)
    with pytest.raises(ValueError, match="nest at most"):
        equal_to(endless)
    manager = RootGuardManager()
    for _ in range(200):
        manager = manager.getitem_manager(0)
    with pytest.raises(ValueError, match="nest at most"):
        manager.getitem_manager(0)
    with pytest.raises(TypeError, match="__init__"):
        RootGuardManager.__new__(RootGuardManager).check(1)


@pytest.mark.parametrize("check", ["check", "check_verbose"])
def test_an_interrupt_is_not_taken_for_a_failed_check(check):
    def interrupt(value):
        raise KeyboardInterrupt

    root = RootGuardManager()
    root.getattr_manager("real").add_lambda_guard(interrupt)
    with pytest.raises(KeyboardInterrupt):
        getattr(root, check)(1)


def test_a_value_that_cannot_be_printed_is_still_reported():
    assert "failed: got" in equal_to(1).check_verbose(10**5000).reason


def test_a_guard_may_add_to_the_tree_that_is_being_checked():
    root = RootGuardManager()
    root.add_lambda_guard(lambda _: [root.add_equals_match_guard(1) for _ in range(100)])
    assert [root.check(1), root.check(2)] == [True, False]


def test_a_child_outlives_its_root():
    child = RootGuardManager().getattr_manager("real")
    gc.collect()
    child.add_equals_match_guard(2)
    assert [child.check(2), child.check(3)] == [True, False]


CYCLES = {
    "predicate": lambda root, child: child.add_lambda_guard(lambda _: (root, child)),
    "method": lambda root, child: root.add_lambda_guard(root.check),
    "value": lambda root, child: child.add_equals_match_guard([{root: child}]),
    "key": lambda root, child: child.getitem_manager(root),
    "type": lambda root, child: child.add_type_match_guard(type("Box", (), {"root": root})),
    "parts": lambda root, child: child.add_equals_match_guard(tuple(root.get_accessors())),
}


@pytest.mark.parametrize("cycle", CYCLES)
def test_a_tree_that_refers_to_itself_is_collected_once_out_of_reach(cycle):
    root, witness = RootGuardManager(), object()
    child = root.getattr_manager("real")
    child.add_equals_match_guard(witness)
    CYCLES[cycle](root, child)
    gc.collect()
    assert not root.check(1)
    before, alive = sys.getrefcount(witness), weakref.ref(child)
    del root, child
    gc.collect()
    assert (alive(), sys.getrefcount(witness)) == (None, before - 1)


def test_checks_leak_no_references(tree):
    tags = ["old"]
    values = [SimpleNamespace(size=3, tags=tags), SimpleNamespace(size=tags)]
    before = sys.getrefcount(tags)
    for value in values * 50:
        tree.check(value)
        tree.check_verbose(value)
    gc.collect()
    assert sys.getrefcount(tags) == before
