"""A family of interchangeable methods, each a dataclass of its own options."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from provfair.errors import OptionError
from provfair.options import flag_of, key_of, parameters, refuse_unknown, take
from provfair.text import quoted

Method = TypeVar("Method")


class Registry(Mapping[str, type[Method]]):
    """Methods by name. `option` is the verb's option that picks one."""

    def __init__(self, option: str, methods: Mapping[str, type[Method]]) -> None:
        self.option = option
        self._methods = dict(methods)

    def __getitem__(self, name: str) -> type[Method]:
        return self._methods[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._methods)

    def __len__(self) -> int:
        return len(self._methods)

    def describe(self, name: str) -> str:
        """The first line of a method's docstring."""
        return (self[name].__doc__ or "").strip().splitlines()[0]

    def build(self, name: str, options: Mapping[str, Any]) -> Method:
        """The named method with these options. One that it cannot honour is an error."""
        flag = flag_of(self.option)
        if name not in self:
            raise OptionError(f"{flag} takes one of {', '.join(self)}, not {quoted(name)}.")
        rest = dict(options)
        method = take(self[name], rest)
        for option in rest:
            owners = [other for other in self if key_of(option) in {p.key for p in parameters(self[other])}]
            if owners:
                raise OptionError(
                    f"{flag} {name} cannot honour {flag_of(option)}; it is an option of {', '.join(owners)}."
                )
        refuse_unknown(rest, f"{flag} {name}", self[name])
        return method
