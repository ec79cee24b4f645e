"""The native side of a call: the gate, the host services and DLPack."""

try:
    import customop.runtime.native  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "customop.runtime.native":
        raise
    raise ImportError(
        f"customop's runtime is not compiled for this Python in {__path__[0]}. If that is a clone "
        "that hides the installed package, start Python in another folder, or install the clone "
        "with `pip install -e .`"
    ) from None
