"""The native side of a call: the gate, the host services and DLPack."""
