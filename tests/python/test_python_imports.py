"""The package's modules import each other in one direction only."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "python" / "paceline"


def import_graph(package):
    """What each module imports of the package: inside functions and for type checkers too."""
    paths = {}
    for path in [*package.rglob("*.py"), *package.rglob("*.pyi")]:
        parts = path.relative_to(package.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path

    graph = {module: set() for module in paths}
    for module, path in paths.items():
        parent = ".".join(path.parent.relative_to(package.parent).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), parent)
                names = (f"{source}.{alias.name}" for alias in node.names)
                graph[module] |= {n if n in paths else source for n in names} & paths.keys()
    return graph


def in_order(package):
    return list(graphlib.TopologicalSorter(import_graph(package)).static_order())


def test_the_package_has_no_import_circle():
    order = in_order(PACKAGE)
    assert order.index("paceline._streams") < order.index("paceline._llm") < order.index("paceline")


@pytest.mark.parametrize(
    "back",
    [
        "if TYPE_CHECKING:\n    from .a import A",
        "def later():\n    from . import a",
        "import circle.a",
    ],
)
def test_a_circle_is_found_however_it_is_spelled(tmp_path, back):
    package = tmp_path / "circle"
    package.mkdir()
    (package / "a.py").write_text("from .b import B")
    (package / "b.py").write_text(back)
    with pytest.raises(graphlib.CycleError):
        in_order(package)
