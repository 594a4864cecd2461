"""The alignment test: do trials with similar features have similar patterns? It needs no fit."""
