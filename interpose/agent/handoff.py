"""Takes the configuration that `run`, or the user, left in the application's environment."""

import json
import os
import sys
from pathlib import Path

from interpose.config import Config, load
from interpose.config.file import CONFIG_VARIABLE

SETTINGS_VARIABLE = "INTERPOSE_SETTINGS"


def receive(start_folder: Path) -> tuple[Config, str | None]:
    """Inside the application: the configuration, and the token of the `run` that started it."""
    if text := os.environ.get(SETTINGS_VARIABLE):
        settings = json.loads(text)
        sys.path += [path for path in settings["imports"] if path not in sys.path]
        return Config.from_json(json.dumps(settings["config"])), settings["invocation"]
    file = os.environ.get(CONFIG_VARIABLE)
    return load(start_folder / file) if file else Config(), None
