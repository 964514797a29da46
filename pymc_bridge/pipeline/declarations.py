"""What only the user can say about a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pymc_bridge._compat import Model
from pymc_bridge.arguments import listed
from pymc_bridge.errors import BridgeError
from pymc_bridge.pipeline.transformed import resolve_names


@dataclass(frozen=True)
class Declarations:
    potentials: Mapping[str, str] | None = None
    improper: Iterable[str] = ()
    transformed: Mapping[str, str] | None = None
    compile_kwargs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "improper", listed(self.improper or ()))

    def with_defaults(self, earlier: "Declarations") -> "Declarations":
        """These declarations, with any that are missing taken from earlier ones."""
        return Declarations(
            self.potentials or earlier.potentials,
            self.improper or earlier.improper,
            self.transformed or earlier.transformed,
        )

    def resolved(self, models: Sequence[Model]) -> "Declarations":
        """With the names that the models use for transformed responses."""
        if not isinstance(self.transformed, Mapping):
            return self
        names = (rv.name for model in models for rv in model.observed_RVs)
        return replace(self, transformed=resolve_names(self.transformed, names))

    def check_names(self, models: Sequence[Model], declared: Iterable[str]) -> None:
        """`declared` are the names that stored results were computed with."""
        given = {"potentials": self.potentials, "improper": self.improper, "transformed": self.transformed}
        known = {*declared, *(name for model in models for name in model.named_vars)}
        for option, names in given.items():
            if unknown := [name for name in names or () if name not in known]:
                raise BridgeError(
                    f"`{option}` names {unknown}, which no model has. It applies to (idata, model) pairs, "
                    "by the names of their variables."
                )

    def about(self, model: Model) -> "Declarations":
        """Those that name one model's variables, out of the declarations for several models."""
        potentials, transformed = (
            {name: value for name, value in given.items() if name in model.named_vars}
            if isinstance(given, Mapping)
            else given
            for given in (self.potentials, self.transformed)
        )
        return Declarations(potentials, [name for name in self.improper if name in model.named_vars], transformed)
