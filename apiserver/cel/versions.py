"""From which version of Kubernetes a new expression may use each library. Compare upstream's cel/environment/base.go.

A library is accepted one version after it arrives, so that a cluster can be rolled back. What is stored always runs.
"""

from apiserver.cel.tree import Node, walk

_TWO_VARIABLE_LOOPS = 33
_FUNCTIONS = {
    **dict.fromkeys(("semver", "isSemver"), 34),
    **dict.fromkeys(("lists.range", "slice", "flatten", "reverse", "distinct", "sort", "@sortByAssociatedKeys"), 35),
}


def newest_part(tree: Node) -> tuple[int, str]:
    """The first minor version that accepts the expression, and the part that needs it."""
    newest = (0, "")
    for node in walk(tree):
        if len(node.loop_variables) == 2:
            newest = max(newest, (_TWO_VARIABLE_LOOPS, node.loop_variables[0]))
        elif node.form == "call" and node.name in _FUNCTIONS:
            newest = max(newest, (_FUNCTIONS[node.name], node.name.replace("@sortByAssociatedKeys", "sortBy")))
    return newest
