"""Trees as plain arrays, and the member that adds them up."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kernels.trees import add_trees
from .binning import Cuts, Lookups


@dataclass(frozen=True)
class Trees:
    """Tree t has sizes[t] splits and one leaf more, whose value adds to the logit of classes[t].

    Samples start in leaf 0. Split s of a tree has a feature and a rule (leaf, shift, limit): the
    samples in that leaf move to leaf s + 1 if (bin + shift) % 256 > limit.
    """

    sizes: np.ndarray
    classes: np.ndarray
    features: np.ndarray
    rules: np.ndarray
    leaves: np.ndarray

    @classmethod
    def join(cls, groups: Sequence["Trees"]) -> "Trees":
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(group, name) for group in groups]) for name in names))

    def add(self, bins: np.ndarray, scores: np.ndarray) -> None:
        """Add to `scores` (K, n) for `bins` (features, n)."""
        add_trees(bins, self.sizes, self.classes, self.features, self.rules, self.leaves, scores)

    def scaled(self, factors: np.ndarray) -> "Trees":
        """With a factor for each class."""
        leaves = self.leaves * factors[self.classes].repeat(self.sizes.astype(int) + 1)
        return replace(self, leaves=leaves.astype(np.float32))

    @classmethod
    def restore(cls, section: Section, n_features: int, n_classes: int) -> "Trees":
        sizes = section.array("sizes", np.uint8, None)
        n_splits = int(sizes.sum(dtype=np.int64))
        classes = section.array("classes", np.int32, len(sizes), least=0)
        section.require((classes < n_classes).all(), "classes", f"be below {n_classes}")
        features = section.array("features", np.int32, n_splits, least=0)
        section.require((features < n_features).all(), "features", f"be below {n_features}")
        rules = np.ascontiguousarray(section.array("rules", np.uint8, n_splits, 3))
        section.require((rules[:, 0] <= places_in_tree(sizes)).all(), "rules", "split open leaves")
        section.require((rules[:, 1] <= 1).all(), "rules", "shift by 0 or 1")
        leaves = section.array("leaves", np.float32, n_splits + len(sizes))
        return cls(sizes, classes, features, rules, leaves)


def places_in_tree(sizes: np.ndarray) -> np.ndarray:
    """The number of each split within its own tree."""
    sizes = sizes.astype(np.intp)
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


@dataclass(frozen=True)
class Forest:
    """A member. Its trees number the features of `cuts` first, and then those of `lookups`."""

    cuts: Cuts
    lookups: Lookups
    trees: Trees
    intercepts: np.ndarray

    @classmethod
    def pruned(
        cls, cuts: Cuts, tables: list[tuple[int, np.ndarray]], trees: Trees, intercepts: np.ndarray
    ) -> "Forest":
        """Without the features that no tree asks for."""
        used, features = np.unique(trees.features, return_inverse=True)
        lookups = Lookups.of([tables[at] for at in used[used >= len(cuts)] - len(cuts)])
        trees = replace(trees, features=features.astype(np.int32))
        return cls(cuts.select(used[used < len(cuts)]), lookups, trees, intercepts)

    def logits(self, values: Values) -> np.ndarray:
        bins = self.cuts(values)
        if len(self.lookups.columns):
            bins = np.ascontiguousarray(np.concatenate((bins, self.lookups(values))))
        scores = self.intercepts[:, None].repeat(len(values), axis=1)
        self.trees.add(bins, scores)
        return scores.T

    def state(self) -> State:
        return {
            "cuts": self.cuts.state(),
            "lookups": self.lookups.state(),
            "trees": dict(vars(self.trees)),
            "intercepts": self.intercepts,
        }

    @classmethod
    def restore(cls, section: Section, part: Part, n_classes: int) -> "Forest":
        section.require(part.form == "table", "trees", "belong to a table")
        cuts = Cuts.restore(section.section("cuts"), part)
        lookups = Lookups.restore(section.section("lookups"), part)
        trees = Trees.restore(section.section("trees"), len(cuts) + len(lookups.columns), n_classes)
        return cls(cuts, lookups, trees, section.array("intercepts", np.float64, n_classes))
