"""Metadata: the service's own keys and values on an object. Duly never reads them."""

Metadata = dict[str, str]
