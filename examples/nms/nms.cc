// Non-maximum suppression: the indices of the boxes to keep, best first. How many there are depends
// on the data, so the op has no shape function and runs eagerly.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "customop/extension.h"

using customop::Tensor;

// The boxes kept so far, one array for each coordinate, so that comparing with them vectorises.
template <class T>
struct Kept {
  std::vector<T> left, top, right, bottom, area;

  static T Area(const T* box) { return (box[2] - box[0]) * (box[3] - box[1]); }

  void Add(const T* box) {
    left.push_back(box[0]), top.push_back(box[1]), right.push_back(box[2]),
        bottom.push_back(box[3]);
    area.push_back(Area(box));
  }

  bool Suppresses(const T* box, T threshold) const {
    constexpr size_t kBatch = 128;
    const T x0 = box[0], y0 = box[1], x1 = box[2], y1 = box[3], size = Area(box);
    for (size_t first = 0; first < area.size(); first += kBatch) {
      int overlaps = 0;
      for (size_t i = first, last = std::min(first + kBatch, area.size()); i < last; ++i) {
        const T l = left[i], t = top[i], r = right[i], b = bottom[i];
        const T width = (r < x1 ? r : x1) - (l > x0 ? l : x0);
        const T height = (b < y1 ? b : y1) - (t > y0 ? t : y0);
        const T shared = width * height;
        overlaps |= (width > 0) & (height > 0) & (shared > threshold * (area[i] + size - shared));
      }
      if (overlaps) return true;
    }
    return false;
  }
};

template <class T>
std::vector<int64_t> Suppress(const T* boxes, const T* scores, int64_t count, T threshold) {
  PD_CHECK(std::none_of(scores, scores + count, [](T score) { return std::isnan(score); }),
           "a score is NaN");
  std::vector<int64_t> order(count), keep;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  Kept<T> kept;
  for (int64_t index : order) {
    if (kept.Suppresses(boxes + 4 * index, threshold)) continue;
    kept.Add(boxes + 4 * index);
    keep.push_back(index);
  }
  return keep;
}

// Each box is (left, top, right, bottom).
std::vector<Tensor> Nms(const Tensor& boxes, const Tensor& scores, double threshold) {
  PD_CHECK(boxes.is_cpu() && scores.is_cpu(), "nms runs on the CPU");
  PD_CHECK(boxes.dims() == customop::make_ddim({scores.numel(), 4}),
           "expected one box of 4 numbers for each score, got ", boxes.dims(), " and ",
           scores.dims());
  PD_CHECK(threshold >= 0, "the threshold must not be negative");
  std::vector<int64_t> keep;
  PD_DISPATCH_FLOATING_TYPES(boxes.dtype(), "nms", [&] {
    keep = Suppress(boxes.data<data_t>(), scores.data<data_t>(), scores.numel(), data_t(threshold));
  });
  Tensor out = customop::empty({keep.size()}, customop::DataType::INT64);
  std::copy(keep.begin(), keep.end(), out.data<int64_t>());
  return {out};
}

PD_BUILD_OP(nms)
    .Inputs({"Boxes", "Scores"})
    .Outputs({"Keep"})
    .Attrs({"threshold: double = 0.5"})
    .SetKernelFn(PD_KERNEL(Nms));
