"""Finding the group that an option names, among several attributes."""

from collections.abc import Collection, Mapping

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import NO_GROUPS, label_key


def named_group(
    group: str | None, labels: Mapping[str, Collection[str]], source: str = "group"
) -> dict[str, str]:
    """The group's label by its attribute, given each attribute's labels. Empty if no group is named.

    `source` is the option that names it.

    >>> named_group("Region:other", {"gender": ["female", "other"], "region": ["north", "other"]})
    {'region': 'other'}
    """
    if group is None:
        return {}
    pairs = [(by, label) for by, names in labels.items() for label in names]
    if not pairs:
        raise OptionError(f"{option(source)} needs groups. {NO_GROUPS}")
    found = [(by, label) for by, label in pairs if label_key(label) == label_key(group)]
    found = found or [(by, label) for by, label in pairs if label_key(f"{by}:{label}") == label_key(group)]
    if len(found) > 1:
        raise OptionError(
            f"{option(source)} names {quoted(group)}, which is a group of both {quoted(found[0][0])} and "
            f"{quoted(found[1][0])}. Say which, as in {quoted(':'.join(found[0]))}."
        )
    if not found:
        raise OptionError(
            f"{option(source)} names {quoted(group)}, which is not a group of "
            f"{' or '.join(map(quoted, labels))}. "
            f"The groups are {'; '.join(sample(list(names), most=12) for names in labels.values())}."
        )
    return dict(found)
