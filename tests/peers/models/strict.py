"""Checks JSON against an SDK's request types. The SDKs themselves send whatever they are given."""

import collections.abc
import functools
import types
import typing

import typing_extensions as extended

WRAPPERS = (extended.Required, extended.NotRequired, typing.Annotated)
hints_of = functools.cache(lambda kind: extended.get_type_hints(kind, include_extras=True))


def faults(value, kind, path="body"):
    """Every way in which `value` is not a `kind`. A key that the type lacks is one."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in WRAPPERS:
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, each, path) for each in arguments), key=distance)
    if origin in (typing.Literal, extended.Literal):
        known = any(type(value) is type(each) and value == each for each in arguments)
        return [] if known else [f"{path}: {value!r} is none of {arguments}"]
    if extended.is_typeddict(kind):
        return member_faults(value, kind, path) if type(value) is dict else wrong(path, kind)
    if origin in (dict, collections.abc.Mapping):
        if type(value) is not dict:
            return wrong(path, kind)
        return [
            f for key, item in value.items() for f in faults(item, arguments[1], f"{path}.{key}")
        ]
    if origin is not None:
        if type(value) is not list:
            return wrong(path, kind)
        return [
            f for at, item in enumerate(value) for f in faults(item, arguments[0], f"{path}.{at}")
        ]
    fits = kind is object or type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else wrong(path, kind)


def wrong(path, kind):
    return [f"{path}: is not {kind}"]


def distance(found):
    """Of a union's members, the one whose faults lie deepest was probably meant."""
    return -min((fault.partition(":")[0].count(".") for fault in found), default=999), len(found)


def member_faults(value, kind, path):
    hints = hints_of(kind)
    required = {key for key, hint in hints.items() if typing.get_origin(hint) is extended.Required}
    found = [f"{path}: lacks {key}" for key in required - value.keys()]
    for key, member in value.items():
        known = key in hints
        found += faults(member, hints[key], f"{path}.{key}") if known else [f"{path}: has {key}"]
    return found
