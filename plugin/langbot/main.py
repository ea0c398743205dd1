"""The class that LangBot wants of every plugin. The work is in the runner."""

from langbot_plugin.api.definition.plugin import BasePlugin


class CubbyPlugin(BasePlugin):
    pass
