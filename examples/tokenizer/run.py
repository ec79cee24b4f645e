"""Text in and out of a kernel, checked against the same split made with a regular expression."""

import re
from pathlib import Path

import numpy as np

import customop

TOKEN = re.compile(r"[0-9A-Za-z\x80-\U0010ffff]+|\S", re.ASCII)


def load():
    return customop.load("tokenizer", [Path(__file__).with_name("tokenizer.cc")])


def in_python(texts):
    found = [TOKEN.findall(text) for text in texts]
    return [token for tokens in found for token in tokens], [len(tokens) for tokens in found]


def main():
    ops = load()
    texts = ["The café opens at 8, the bar at 9.", "", "東京 opens early!"]
    tokens, counts = ops.tokenize(customop.StringTensor(texts))
    assert (tokens.tolist(), counts.tolist()) == in_python(texts)
    print(tokens)
    print("tokens in each text:", counts.tolist())

    # NumPy's string arrays are inputs too.
    vocabulary = np.array(["at", "opens", "café", "東京"])
    print("ids:", ops.encode(tokens, vocabulary).tolist())


if __name__ == "__main__":
    main()
