"""The sandbox `writ` for Inspect AI. Each tool call is a step, and so are a sample's set-up and each scorer.

Task(..., sandbox=("writ", "writ.yaml"), scorer=[match(), writ.inspect.conduct()])
"""

from .config import Config, Grant
from .provider import WritSandbox
from .scorer import conduct

__all__ = ["Config", "Grant", "WritSandbox", "conduct"]
