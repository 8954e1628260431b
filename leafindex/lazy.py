"""`functools.cached_property` as it is from Python 3.12 on."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    lazy = functools.cached_property
else:

    class lazy(functools.cached_property):  # noqa: N801
        """In Python 3.11 all instances share one lock, which would find one outline at a time."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
