"""The environment variables that put a program under the shim and carry the configuration to it."""

import json
import os
import sys
from collections.abc import Mapping

from interpose.agent.handoff import SETTINGS_VARIABLE
from interpose.config import Config
from interpose.config.file import CONFIG_VARIABLE
from interpose.errors import InputError
from interpose.frameworks import task_queue
from interpose.frameworks.pytorch_abi import LIBRARY as PYTORCH_LIBRARY
from interpose.launcher.installation import beside_shim, shim_path
from interpose.text import byte_count

_LONGEST_VARIABLE = 120 << 10
# The second libc takes static TLS that the application's libraries may need later. This adds about 1.3 KiB, and no more
# since every thread's stack pays for it.
_STATIC_TLS = "glibc.rtld.nns=8"
# AddressSanitizer insists on coming first, although we define nothing that it does.
_ANY_LINK_ORDER = "verify_asan_link_order=0"


def variables(
    config: Config, invocation: str | None, environment: Mapping[str, str], frameworks: bool = False
) -> dict[str, str]:
    """What to set, on top of `environment`. `frameworks` says whether a hook can use what they know."""
    imports = [path for path in sys.path[1:] if os.path.isabs(path)]
    settings = json.dumps({"config": json.loads(config.to_json()), "invocation": invocation, "imports": imports})
    if len(settings) > _LONGEST_VARIABLE:
        raise InputError(
            f"the configuration takes over {byte_count(_LONGEST_VARIABLE)}, which is too much for the environment: "
            f"use LD_PRELOAD and {CONFIG_VARIABLE} instead"
        )
    shim = shim_path()
    ours = [shim, beside_shim(PYTORCH_LIBRARY)] if frameworks else [shim]
    preloaded = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    others = [word for word in preloaded if not word.endswith((shim.name, PYTORCH_LIBRARY))]

    def extended(name: str, default: str) -> str:
        given = environment.get(name, "")
        return given if default.partition("=")[0] in given else ":".join(filter(None, [default, given]))

    return {
        "LD_PRELOAD": ":".join([*map(str, ours), *others]),
        "GLIBC_TUNABLES": extended("GLIBC_TUNABLES", _STATIC_TLS),
        "ASAN_OPTIONS": extended("ASAN_OPTIONS", _ANY_LINK_ORDER),
        SETTINGS_VARIABLE: settings,
        **(task_queue.switched_off(environment) if config.hooks and not config.no_frameworks else {}),
    }
