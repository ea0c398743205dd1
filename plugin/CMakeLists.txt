# The agent plugin.
