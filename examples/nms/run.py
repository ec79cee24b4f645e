"""Non-maximum suppression, checked against the same work composed from NumPy calls."""

from pathlib import Path

import numpy as np

import customop


def load():
    return customop.load("nms", [Path(__file__).with_name("nms.cc")]).nms


def composed(boxes, scores, threshold=0.5):
    left, top, right, bottom = boxes.T.copy()
    area = (right - left) * (bottom - top)
    rest = np.argsort(-scores, kind="stable")
    keep = []
    while rest.size:
        best, rest = rest[0], rest[1:]
        keep.append(best)
        width = np.minimum(right[best], right[rest]) - np.maximum(left[best], left[rest])
        height = np.minimum(bottom[best], bottom[rest]) - np.maximum(top[best], top[rest])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        rest = rest[shared <= threshold * (area[best] + area[rest] - shared)]
    return np.array(keep, np.int64)


def detections(count):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 1000, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(20, 200, (count, 2))])
    return boxes.astype(np.float32), random.random(count, np.float32)


def main():
    boxes, scores = detections(2000)
    keep = load()(boxes, scores, threshold=0.3)
    np.testing.assert_array_equal(keep, composed(boxes, scores, 0.3))
    print(f"kept {len(keep)} of {len(boxes)} boxes, the same as NumPy")


if __name__ == "__main__":
    main()
