#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "customop/extension.h"

using customop::DataType;
using customop::parallel_for;
using customop::Tensor;

// For each index: how often it was visited, and the length of its range. The inner loop is parallel
// too.
Tensor Cover(int64_t begin, int64_t end, int64_t grain, int64_t inner) {
  Tensor out = customop::zeros({end > begin ? end - begin : 0, 2}, DataType::INT64);
  auto* rows = reinterpret_cast<std::atomic<int64_t>*>(out.data<int64_t>());
  parallel_for(begin, end, grain, [&](int64_t first, int64_t last) {
    for (int64_t i = first - begin; i < last - begin; ++i) {
      parallel_for(0, inner, 1, [&](int64_t a, int64_t b) { rows[2 * i] += b - a; });
      rows[2 * i + 1] = last - first;
    }
  });
  return out;
}
PD_BUILD_OP(cover)
    .Outputs({"Out"})
    .Attrs({"begin: int64_t", "end: int64_t", "grain: int64_t", "inner: int64_t = 1"})
    .SetKernelFn(PD_KERNEL(Cover));

// The thread and CPU of each of two ranges. With `meet`, neither ends before both have begun.
Tensor Threads(bool meet, const std::string& fail) {
  Tensor out = customop::zeros({2, 2}, DataType::INT64);
  std::atomic<int> begun{0};
  const pid_t caller = gettid();
  parallel_for(0, 2, 1, [&](int64_t first, int64_t last) {
    ++begun;
    for (int waits = 0; meet && begun < 2; ++waits) {
      PD_CHECK(waits < 30000, "the ranges did not run at once");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (fail == (gettid() == caller ? "caller" : "helper")) {
      PADDLE_THROW(customop::errors::OutOfRange("in the %s", fail));
    }
    for (int64_t i = first; i < last; ++i) {
      out.data<int64_t>()[2 * i] = gettid();
      out.data<int64_t>()[2 * i + 1] = sched_getcpu();
    }
  });
  return out;
}
PD_BUILD_OP(threads)
    .Outputs({"Out"})
    .Attrs({"meet: bool", "fail: std::string = no"})
    .SetKernelFn(PD_KERNEL(Threads));

Tensor OpenMpTeam(const Tensor& x) {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  ++threads;
  return customop::full_like(x, threads);
}
PD_BUILD_OP(openmp_team).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(OpenMpTeam));

// Two threads copy and drop handles to the kernel's first tensor, which holds its own address.
// Unless it is returned, the other thread has the last handle.
std::vector<Tensor> Handles(int64_t size, int copies, bool returned) {
  Tensor first = customop::ones({size}, DataType::INT64);
  first.data<int64_t>()[0] = reinterpret_cast<int64_t>(first.data());
  const auto churn = [copies](const Tensor& tensor) {
    for (int round = 0; round < 200; ++round) std::vector<Tensor>(copies, tensor).clear();
  };
  std::atomic<bool> done{false};
  std::thread other([&, own = first] {
    churn(own);
    while (!done) std::this_thread::yield();
  });
  churn(first);
  if (!returned) first = customop::zeros({1}, DataType::INT64);
  done = true;
  other.join();
  return {first};
}
PD_BUILD_OP(handles)
    .Outputs({"Out"})
    .Attrs({"size: int64_t", "copies: int", "returned: bool"})
    .SetKernelFn(PD_KERNEL(Handles));

// The sum of the last call's input, which may have been another thread's.
Tensor SumOfLast(const Tensor& x) {
  static std::mutex mutex;
  static Tensor last = customop::zeros({1});
  const std::lock_guard lock(mutex);
  const float* values = last.data<float>();
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  const double sum = std::accumulate(values, values + last.numel(), 0.0);
  last = x;
  return customop::full({}, sum, DataType::FLOAT64);
}
PD_BUILD_OP(sum_of_last).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(SumOfLast));
