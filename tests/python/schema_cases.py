"""Schemas as Pydantic and Zod emit them, each with some valid instances."""

import datetime
import decimal
import enum
import functools
import ipaddress
import uuid
from typing import Annotated, Any, Literal

from pydantic import UUID4, AnyUrl, BaseModel, ConfigDict, Field, HttpUrl, TypeAdapter


class Colour(enum.Enum):
    RED = "red"
    DARK_RED = "red, dark"


class Person(BaseModel):
    """Someone."""

    name: str = Field(description="In full", min_length=1, max_length=12)
    age: int = Field(ge=0, lt=130)
    email: str | None = None
    colour: Colour = Colour.RED


class Tree(BaseModel):
    value: int
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    good: bool = True


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    id: int
    ids: bool = False


class Event(BaseModel):
    model_config = ConfigDict(extra="forbid")
    at: datetime.datetime
    id: uuid.UUID


def of(annotation, **bounds):
    return TypeAdapter(Annotated[annotation, Field(**bounds)]).json_schema()


def zod_object(**properties):
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SAFE = 2**53 - 1
STRING = {"type": "string"}
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)
ID = "123e4567-e89b-12d3-a456-426614174000"

CASES = {
    "person": (
        of(Person),
        [{"name": 'é"\n😀', "age": 0}, {"name": "x", "age": 129, "colour": "red, dark"}],
    ),
    "tree": (of(Tree), [{"value": -1, "children": [{"value": 2, "children": []}, {"value": 3}]}]),
    "tagged": (of(Home), [{"pets": [{"kind": "dog", "good": False}, {"kind": "cat"}]}]),
    "untagged": (of(list[Cat | Dog]), [[{}, {"lives": 1}, {"good": True}]]),
    "extra": (of(Open), [{"id": 1, "ids": True, "i": [{}], "idsx": "a"}, {"id": 1, "": None}]),
    "event": (of(Event), [{"at": "2024-02-29T23:59:59.25+05:30", "id": ID}]),
    "date": (of(datetime.date), ["2000-02-29", "1999-12-31", "0001-01-01"]),
    "time": (of(datetime.time), ["00:00:00Z"]),
    "duration": (of(datetime.timedelta), ["P3DT4H", "PT5S", "P2W"]),
    "ipv4": (of(ipaddress.IPv4Address), ["0.0.0.0", "255.249.199.10"]),
    "ipv6": (of(ipaddress.IPv6Address), ["::", "::1", "1:2:3:4:5:6:7:8", "fe80::a:B", "1::"]),
    "url": (of(AnyUrl), ["https://u@example.com:80/a%20b?c=d#e", "mailto:a@b.c", "file:///a"]),
    "email": ({**STRING, "format": "email"}, ["a.b+c@d-e.org"]),
    "hostname": ({**STRING, "format": "hostname"}, ["localhost", "a-1.example.org"]),
    "uuid4": (of(UUID4), ["123e4567-e89b-42d3-a456-426614174000"]),
    "decimal": (of(decimal.Decimal), [1.5, "-0.25", 1e-7]),
    "tuple": (of(tuple[int, str, bool]), [[1, "", True]]),
    "list": (of(list[float], min_length=2, max_length=3), [[1, 2.5], [1e300, 0, -3]]),
    "matrix": (of(list[list[int]]), [[], [[], [1, 2]]]),
    "map": (of(dict[str, list[bool]]), [{}, {"a": [], "b\\": [True]}]),
    "keyed": (of(dict[Colour, int]), [{"red": 1, "red, dark": 2}]),
    "any": (of(Any), [None, "a", 1.5, [{"a": {"b": []}}]]),
    "literals": (of(Literal[1, 12, "1", True, None]), [1, 12, "1", True, None]),
    "unit": (of(float, gt=0, lt=1), [0.5, 0.0001, 0.9999999999999999]),
    "signed": (of(float, ge=-12.75, le=-0.5), [-12.75, -0.5, -3, -12.7]),
    "steps": (of(int, multiple_of=7, gt=-15, le=700), [-14, 0, 700]),
    "huge": (of(int, ge=2**63 - 2, lt=2**64 - 1), [2**63 - 2, 2**64 - 2]),
    "code": (of(str, pattern=r"^[A-Z]{2}-\d+$", max_length=6), ["AB-1", "AB-123"]),
    "search": (of(str, pattern=r'["@].|^\\', min_length=3), ['a"@b', "\\ab"]),
    "zod int": (
        zod_object(n={"type": "integer", "minimum": -SAFE, "maximum": SAFE}),
        [{"n": SAFE}],
    ),
    "zod email": ({**STRING, "format": "email", "pattern": ZOD_EMAIL}, ["a.b+c@d-e.org"]),
    "zod prefix": ({**STRING, "format": "starts_with", "pattern": "^ab.*"}, ["ab", "abé"]),
    "zod nullable": (zod_object(a={"type": ["string", "null"]}), [{"a": None}, {"a": "null"}]),
    "zod record": (
        {"type": "object", "propertyNames": {**STRING, "maxLength": 2}, "additionalProperties": {}},
        [{"ab": 1, "": []}],
    ),
    "zod rest": (
        {"type": "array", "prefixItems": [STRING], "items": {"type": "null"}},
        [[], ["a"], ["a", None, None, None]],
    ),
    "zod union": (
        {"oneOf": [zod_object(v=STRING, t={"const": 1}), zod_object(v={}, t={"const": 2}), STRING]},
        [{"v": "a", "t": 1}, {"v": "a", "t": 2}, {"v": [], "t": 2}, "a"],
    ),
    "zod lazy": (
        zod_object(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        [{"next": {"next": {"next": None}}}],
    ),
    "zod intersection": (
        {"allOf": [of(Cat), {"properties": {"lives": {"maximum": 9}}, "required": ["lives", "z"]}]},
        [{"kind": "cat", "lives": 9, "z": 0}],
    ),
    "structured enum": (
        {"enum": [{"a": [1, "é"]}, [], "no", 2.5, 7], "type": ["object", "array", "integer"]},
        [{"a": [1, "é"]}, [], 7],
    ),
    "siblings": (
        {"$ref": "#/$defs/a~1b%20c", "maxLength": 2, "$defs": {"a/b c": {"enum": ["ab", "abc"]}}},
        ["ab"],
    ),
    "impossible option": (
        {"type": "object", "properties": {"a": False, "b": {"const": 0}, "c": {"enum": []}}},
        [{}, {"b": 0}],
    ),
    "limited url": (of(HttpUrl), ["http://c/" + "d" * 2074]),
    "money": (of(decimal.Decimal, max_digits=6, decimal_places=2), ["1234.50", "-.5", 4.5]),
    "annotations": ({**STRING, "id": "a", "x-order": 1, "format": "uint32"}, ["any"]),
    "set": (of(set[Literal["r", "w", "b"]], min_length=1), [["b", "r"], ["w", "b", "r"]]),
    "large set": (of(set[Annotated[int, Field(ge=1, le=31)]], max_length=3), [[], [2, 11, 31]]),
    "open set": (of(set[str], min_length=2), [["a", "bc"]]),
    "pattern keys": (
        {
            "type": "object",
            "properties": {"a1": {"minimum": 5}},
            "patternProperties": {"^a": {"type": "integer"}, "1$": {"maximum": 7}},
            "additionalProperties": {"type": "null"},
        },
        [{"a1": 6, "ab": 9, "b1": "x", "ab1": 7, "c": None}],
    ),
    "counted keys": (of(dict[str, bool], min_length=2, max_length=3), [{"a": True, "bc": False}]),
    "never": ({"anyOf": [{"not": {}}, {"type": "boolean"}]}, [True]),
    "quarters": (of(float, multiple_of=0.25, gt=-1, le=100), [-0.75, 0, 12.5, 100]),
    "wide steps": (of(int, multiple_of=1024, ge=1), [1024, 65536]),
    "overlap": ({"oneOf": [{"type": "number"}, {"type": "integer", "minimum": 0}]}, [0.5, -1]),
    "either key": (
        {
            "type": "object",
            "properties": {"a": {"type": "null"}, "b": {"type": "null"}},
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
        [{"a": None}, {"b": None}],
    ),
    "conditional": (
        {
            "type": "object",
            "properties": {"k": {"enum": ["x", "y"]}, "v": {}, "w": {"const": 1}},
            "required": ["k", "v"],
            "if": {"properties": {"k": {"const": "x"}}},
            "then": {"properties": {"v": {"type": "null"}}},
            "else": {"properties": {"v": {"type": "boolean"}}},
            "dependentRequired": {"w": ["z"]},
        },
        [{"k": "x", "v": None}, {"k": "y", "v": True, "w": 1, "z": 0}],
    ),
    "contains": ({"type": "array", "items": of(int), "contains": {"const": 3}}, [[3, 1]]),
    "anchors": (
        {
            "prefixItems": [{"$ref": "#flag"}, {"$ref": "urn:n"}],
            "type": "array",
            "items": False,
            "$defs": {"a": {"$anchor": "flag", **of(bool)}, "b": {"$id": "urn:n", "type": "null"}},
        },
        [[True, None]],
    ),
    "reference": ({**STRING, "format": "uri-reference"}, ["", "../a?b#c", "http://a/b"]),
    "pointer": ({**STRING, "format": "json-pointer"}, ["", "/a~1b/0"]),
    "regex": ({**STRING, "format": "regex"}, [r"^(a|\d+)[a-z_-]{1,10}$"]),
}


def random_schema(rng, depth=3):
    """Keywords thrown together, over so few names and values that they often meet."""

    def sub():
        return random_schema(rng, depth - 1) if rng.random() < 0.93 else rng.random() < 0.5

    def some(make, most=3):
        return [make() for _ in range(rng.randint(1, most))]

    def names():
        return rng.sample(["a", "b", "ab"], rng.randint(1, 2))

    def value():
        return rng.choice([None, True, 0, 1, 2.5, "", "a", "ab", [], [1], {"a": 1}])

    types = ["null", "boolean", "integer", "number", "string", "array", "object", "object"]
    count = functools.partial(rng.randint, 0, 3)
    plain = {
        "enum": lambda: some(value, 5),
        "const": value,
        "required": names,
        "pattern": lambda: rng.choice(["^a", "b$", r"^\w*$"]),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {name: names() for name in names()},
        **dict.fromkeys(["minimum", "exclusiveMaximum", "minLength", "maxLength"], count),
        **dict.fromkeys(["minItems", "maxItems", "minProperties", "maxProperties"], count),
    }
    nested = {
        "properties": lambda: {name: sub() for name in names()},
        "patternProperties": lambda: {rng.choice(["^a", "b"]): sub()},
        "propertyNames": lambda: random_schema(rng, 0),
        **dict.fromkeys(["anyOf", "allOf", "oneOf", "prefixItems"], lambda: some(sub)),
        **dict.fromkeys(["not", "items", "contains", "additionalProperties"], sub),
    }
    schema = {"type": rng.choice(types)} if rng.random() < 0.6 else {}
    schema |= {name: plain[name]() for name in rng.sample(list(plain), rng.randint(0, 2))}
    if depth > 0:
        schema |= {name: nested[name]() for name in rng.sample(list(nested), rng.randint(0, 2))}
        if rng.random() < 0.1:
            schema |= {"if": sub(), "then": sub(), "else": sub()}
    return schema
