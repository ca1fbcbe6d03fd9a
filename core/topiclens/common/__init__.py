"""Utilities that belong to no stage: files, digests, escaping, progress and the jackknife."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["jackknife"])  # for `toolkit`
