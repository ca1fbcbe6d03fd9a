"""The namespace of the store that contains one model's scores, responses and explanations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from topiclens.common.digests import digest
from topiclens.common.log import get_logger
from topiclens.components.resolution import ConfiguredComponent, describe_option
from topiclens.config.paths import resolve_spec_path
from topiclens.interfaces.protocols import Metered, Model, Stamped
from topiclens.models.answers import ResponseCache
from topiclens.models.loaded_model import LoadedModel
from topiclens.store.database import KeyValueCache, Store


@attrs.frozen
class ModelCache:
    """The scopes of `store` under `namespace`.

    With `needs_verification`, the namespace does not identify the model's content. The run then
    holds its lock, stores no scores, and verifies explanations before it reuses them.
    """

    store: Store
    namespace: str
    needs_verification: bool

    def get_scope(self, section: str) -> str:
        return f"{self.namespace}/{section}"

    def invalidate(self, section: str = "") -> None:
        """Delete the entries of the sections that start with `section`: by default, of all."""
        self.store.delete_scopes(self.get_scope(section))


def open_metadata_cache(
    config: ConfiguredComponent[Model], store: Store, device: str
) -> KeyValueCache | None:
    """Return the cache that avoids loading the model, or None if `config` has no stamp."""
    with config.wrap_errors():
        stamp = (stamped := config.as_protocol(Stamped)) and stamped.stamp(device)
    if not stamp:
        return None
    options, has_live_option = _describe_options(config, {})
    if has_live_option:
        return None
    return KeyValueCache(store, digest(config.code_digest, stamp, options)[:32])


def open_model_cache(
    config: ConfiguredComponent[Model], model: LoadedModel, store: Store, refresh: bool
) -> ModelCache:
    """Return the namespace for the code, options and fingerprint of `model`.

    `refresh` deletes its scores and, if it needs verification, everything else in it.
    """
    fingerprint = model.fingerprint
    options, has_live_option = _describe_options(config, fingerprint.pins)
    key = [config.code_digest, options, fingerprint.digest, model.activation, model.mask_token]
    if needs_verification := has_live_option or not fingerprint.conclusive:
        source = getattr(config.instance, "source", None)
        path = resolve_spec_path(str(source), Path()) if isinstance(source, str | Path) else ""
        key += [model.name, path]  # models in one run may share a fingerprint, but never a name
    namespace = digest(key)[:32]
    if needs_verification and not store.acquire_namespace(namespace):
        get_logger().info(
            f"Another run has locked the stored values of {model.name}. This one stores none."
        )
        store = store.create_temporary()
    cache = ModelCache(store, namespace, needs_verification)
    if refresh:
        cache.invalidate("" if needs_verification else "scores")
    return cache


def open_response_cache(
    model: LoadedModel, cache: ModelCache, probes: Sequence[str]
) -> ResponseCache | None:
    """Return the response cache of a `Metered` `model` that needs verification, else None.

    No sample of responses proves that a model is unchanged. So those of earlier runs are retained
    only under a declared version, and only if the model repeats its responses to some of `probes`.
    """
    if not cache.needs_verification or not isinstance(predictor := model.predictor, Metered):
        return None
    entries = KeyValueCache(cache.store, cache.get_scope("answers"))
    response_cache = ResponseCache(entries, predictor.tolerance)
    if not model.fingerprint.declared:
        cache.invalidate("answers")
    elif response_cache.has_changed(probes, model.predict_uncached):
        cache.invalidate()
    return response_cache


def _describe_options(
    config: ConfiguredComponent[Model], pins: Mapping[str, str]
) -> tuple[object, bool]:
    """Return the serializable options of `config`, and whether any is a live object with no digest.

    It omits `source`, which the fingerprint covers, and options with `affects_scores` false.
    """
    instance: Any = config.instance
    options = {
        field.name: pins.get(field.name, getattr(instance, field.name))
        for field in attrs.fields(type(instance))
        if field.init and field.name != "source" and field.metadata.get("affects_scores", True)
    }
    live_types: list[str] = []

    def describe_live_object(value: object) -> str:
        live_types.append(type(value).__qualname__)
        return live_types[-1]

    return describe_option(options, describe_live_object), bool(live_types)
