"""A model's config.json, by upload."""

from typing import Any

from explorer.state import Store
from explorer.views.upload import Files, upload
from sim.formats.models import layer_kind, parse_model, takes_models


def model_upload(store: Store) -> Any:
    """It keeps the lengths and the tiling of a layer that is on show."""

    def receive(files: Files) -> None:
        ((name, data),) = files.items()
        config = store.setup.config
        case = parse_model(data, config if takes_models(type(config)) else layer_kind()(), name)
        store.load(case.config)
        store.say(" ".join([f"Loaded {name}.", *case.notes]) if store.setup.config == case.config else store.message)

    return upload(store, "A model's config.json", receive)
