"""The installed version of topiclens."""

from importlib import metadata

__version__ = metadata.version("topiclens")
