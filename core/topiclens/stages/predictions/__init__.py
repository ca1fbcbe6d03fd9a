"""Every model's scores for the full texts, and the metrics of those scores."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["metrics"])  # for `toolkit`
