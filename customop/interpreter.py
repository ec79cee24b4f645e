"""What ties a library that uses Python to the interpreter that built it."""

from importlib.machinery import EXTENSION_SUFFIXES

#: Interpreters with one tag, such as cpython-311-x86_64-linux-gnu, load the same extensions.
PYTHON = EXTENSION_SUFFIXES[0].split(".")[1]
