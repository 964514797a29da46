"""What only the user can say about a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pymc_bridge._compat import Model


@dataclass(frozen=True)
class Declarations:
    potentials: Mapping[str, str] | None = None
    improper: Iterable[str] = ()
    transformed: Mapping[str, str] | None = None
    compile_kwargs: Mapping[str, Any] | None = None

    def with_defaults(self, earlier: "Declarations") -> "Declarations":
        """These declarations, with any that are missing taken from earlier ones."""
        return Declarations(
            self.potentials or earlier.potentials,
            self.improper or earlier.improper,
            self.transformed or earlier.transformed,
        )

    def about(self, model: Model) -> "Declarations":
        """Those that name one model's variables, out of the declarations for several models."""
        improper = [self.improper] if isinstance(self.improper, str) else self.improper
        potentials, transformed = (
            {name: value for name, value in given.items() if name in model.named_vars}
            if isinstance(given, Mapping)
            else given
            for given in (self.potentials, self.transformed)
        )
        return Declarations(potentials, [name for name in improper if name in model.named_vars], transformed)
