"""Trees in Weka's text, and ours, as {conditions on the way: (label, weight, errors)}."""

import re

from tercet.trees.printing import Outline

LINE = re.compile(r"((?:\| +)*)(\S+) (=|<=|>) (.+?)(?:: (\S+)(?: \(([\d.]+)(?:/([\d.]+))?\))?)?")


def weka_leaves(text):
    """Without the branches that no row takes."""
    path, leaves = [], {}
    for match in filter(None, map(LINE.fullmatch, text.splitlines())):
        bars, name, sign, value, label, weight, errors = match.groups()
        path[bars.count("|") :] = [(name, sign, value.lower() if sign == "=" else float(value))]
        if label and label != "null" and weight != "0.0":
            leaves[tuple(path)] = label, float(weight or "nan"), float(errors or 0)
    return leaves


def our_leaves(model):
    outline, path, leaves = Outline(model.forest_, model.schema_, model.classes_), [], {}
    for branch in outline.branches():
        weight = outline.weight(branch.node)
        if branch.depth and weight:
            name, sign, value = branch.text.removesuffix(" or missing").split(" ", 2)
            step = name, sign, value.lower() if sign == "=" else round(float(value), 6)
            path[branch.depth - 1 :] = [step]
        if branch.is_end and weight:
            shares = outline.value(branch.node)
            likeliest = {str(c) for c in model.classes_[shares > shares.max() - 1e-9]}
            leaves[tuple(path)] = likeliest, weight, weight * (1 - shares.max())
    return leaves


def differences(model, text):
    """The leaves that only one tree has, or that differ by more than Weka's rounding."""
    ours, theirs = our_leaves(model), weka_leaves(text)
    found = list(ours.keys() ^ theirs.keys())
    for path in ours.keys() & theirs.keys():
        (likeliest, *our_weights), (label, *weights) = ours[path], theirs[path]
        is_off = any(abs(a - b) > 0.00501 for a, b in zip(our_weights, weights, strict=True))
        if is_off or label not in likeliest:
            found.append(path)
    return found
