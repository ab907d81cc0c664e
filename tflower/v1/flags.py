"""`tf.flags`: absl's flags. Reading one parses the command line, if nothing has yet."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from absl import app, flags, logging

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _ParsedOnUse(flags.FlagValues):
    """Shares all its state with absl's `FLAGS`, which refuses to be read before it is parsed."""

    def __init__(self) -> None:
        object.__setattr__(self, "__dict__", vars(flags.FLAGS))

    def __getattr__(self, name: str) -> Any:
        if not self.is_parsed() and name in self:
            self(sys.argv, known_only=True)
        return super().__getattr__(name)


def _definer(define: Callable[..., Any]) -> Callable[..., Any]:
    """It takes the old keywords too. A program may define a flag, such as `log_dir`, that absl has since taken."""

    @functools.wraps(define)
    def define_flag(*args: Any, **keywords: Any) -> Any:
        keywords = {_OLD_KEYWORDS.get(key, key): value for key, value in keywords.items()}
        name = args[0] if args else keywords.get("name", "")
        if str(FLAGS.find_module_defining_flag(name)) in (app.__name__, logging.__name__):
            delattr(FLAGS, name)
        # `--help` lists the flags of the module that defines them, which is the caller's.
        return define(*args, **{"module_name": _name_of_module(sys._getframe(1).f_globals), **keywords})

    return define_flag


def _name_of_module(scope: dict[str, Any]) -> str:
    name: str = scope.get("__name__", "__main__")
    return sys.argv[0] if name == "__main__" else name


__all__ = list(flags.__all__)
globals().update({name: getattr(flags, name) for name in __all__})
globals().update({name: _definer(getattr(flags, name)) for name in __all__ if name.startswith("DEFINE_")})
DEFINE_flag, FLAGS = flags.DEFINE_flag, _ParsedOnUse()
