"""An environment for Harbor, in which a task's network settings are a step's capabilities.

harbor run --path TASKS --env writ.harbor:WritEnvironment --ek policy=open
"""

from .environment import WritEnvironment

__all__ = ["WritEnvironment"]
