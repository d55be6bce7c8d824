"""A family of interchangeable methods, each a dataclass of its own options."""

from collections.abc import Mapping
from typing import Any, TypeVar

from provfair.core.errors import OptionError
from provfair.core.options import parameters, refuse_unknown, take
from provfair.core.spelling import key_of, option
from provfair.core.text import quoted

Method = TypeVar("Method")


class Registry(dict[str, type[Method]]):
    """Methods by name. `option` names the option that selects one, such as `backbone`."""

    def __init__(self, option: str, methods: Mapping[str, type[Method]]) -> None:
        super().__init__(methods)
        self.option = option

    def describe(self, name: str) -> str:
        """The first line of a method's docstring."""
        return (self[name].__doc__ or "").strip().splitlines()[0]

    def build(self, name: str, options: Mapping[str, Any]) -> Method:
        """Make the named method with these options. An option that it does not have is an error."""
        if name not in self:
            raise OptionError(f"{option(self.option)} takes one of {', '.join(self)}, not {quoted(name)}.")
        rest, chosen = dict(options), option(self.option, name)
        method = take(self[name], rest)
        for extra in rest:
            owners = {
                method: p.name for method in self for p in parameters(self[method]) if p.key == key_of(extra)
            }
            if owners:
                marked = option(next(iter(owners.values())))
                raise OptionError(f"{chosen} cannot honour {marked}; it is an option of {', '.join(owners)}.")
        refuse_unknown(rest, chosen, self[name])
        return method
