"""The exceptions that customop raises besides Python's own."""


class BuildError(RuntimeError):
    """A library could not be built. The text opens with the first diagnostic in the user's code."""


class LibraryError(ImportError):
    """A built library cannot be loaded in this process."""


class DeclarationError(TypeError):
    """An op's declaration is malformed, or disagrees with a function registered for it."""


class KernelError(RuntimeError, OSError):
    """A kernel failed a check, threw, or returned something that its declaration rules out."""
