#include "xla_caller.h"

#include <utility>

#include "failure.h"

namespace customop::runtime::xla {
namespace {

// What cudaMalloc promises.
constexpr size_t kGpuAlignment = 256;

void Destroy(const Api& api, Error* error) {
  auto request = Make<DestroyError>(error);
  if (error) api.destroy_error(&request);
}

}  // namespace

void Check(const Api& api, Error* error, int32_t kind) {
  if (!error) return;
  auto request = Make<ReadError>(error);
  api.read_error(&request);
  Failure failure(kind, request.message);
  Destroy(api, error);
  throw failure;
}

XlaCaller::~XlaCaller() {
  for (const Result& result : results_) {
    if (result.tensor) result.tensor->Release();
  }
  for (const Result& result : results_) {
    if (result.loan) result.loan->End();
  }
  for (Loan* loan : scratch_) {
    if (loan) ReturnScratch(loan);
  }
}

void XlaCaller::Offer(void* data, size_t bytes, int32_t dtype) {
  results_.push_back({data, bytes, dtype, nullptr, nullptr});
}

void XlaCaller::Assign(size_t buffer, TensorRef tensor) {
  results_[buffer].tensor = tensor.release();
  if (buffer < habits_.size()) Remember(buffer);
}

void XlaCaller::Deliver() {
  // Whatever lives in a buffer that is about to be overwritten moves out, be it another result.
  for (Result& result : results_) {
    if (result.loan && result.tensor->data != result.data) {
      std::exchange(result.loan, nullptr)->End();
    }
  }
  for (const Result& result : results_) {
    const Tensor& tensor = *result.tensor;
    if (!tensor.data) throw std::bad_alloc();
    if (tensor.data == result.data || !result.bytes) continue;
    CopyBytes(result.data, device_, tensor.data, tensor.device, result.bytes,
              /*blocking=*/!(tensor.device == device_));
  }
}

StorageRef XlaCaller::Allocate(const View& wanted, size_t bytes) {
  const CustomopDevice device = wanted.device;
  const bool from_xla = device == device_ && bytes;
  Result* result = from_xla ? Choose(bytes, wanted.dtype) : nullptr;
  StorageRef storage = result                                    ? Lend(*result)
                       : from_xla && device.type == CUSTOMOP_GPU ? AllocateScratch(bytes)
                                                                 : AllocateOwn(bytes, device);
  allocations_.push_back(storage->data);
  return storage;
}

void* XlaCaller::Stream(CustomopDevice device) {
  if (device.type != CUSTOMOP_GPU || !(device == device_)) return nullptr;
  auto request = Make<GetStream>(frame_.context);
  Check(*frame_.api, frame_.api->get_stream(&request), CUSTOMOP_ERROR_KERNEL);
  return request.stream;
}

// The free buffer that waits for this allocation, or else the first that waits for no later one.
XlaCaller::Result* XlaCaller::Choose(size_t bytes, int32_t dtype) {
  const int number = static_cast<int>(allocations_.size()) + 1;
  Result* chosen = nullptr;
  for (size_t i = 0; i < results_.size(); ++i) {
    Result& result = results_[i];
    if (result.bytes != bytes || result.dtype != dtype) continue;
    if (result.loan && !result.loan->Unique()) continue;
    const int awaited = i < habits_.size() ? habits_[i].load(std::memory_order_relaxed) : 0;
    if (awaited == number) return &result;
    if (awaited < number && !chosen) chosen = &result;
  }
  return chosen;
}

StorageRef XlaCaller::Lend(Result& result) {
  if (result.loan) return Share<Storage>(result.loan);
  if (device_ == kCpu) PreferHugePages(result.data, result.bytes);
  result.loan = new Loan(result.data, result.bytes, device_, /*input=*/false);
  return StorageRef(result.loan);
}

StorageRef XlaCaller::AllocateScratch(size_t bytes) {
  for (Loan*& loan : scratch_) {
    if (loan && loan->Unique()) ReturnScratch(std::exchange(loan, nullptr));
  }
  Loan** slot = std::find(scratch_.begin(), scratch_.end(), nullptr);
  if (slot == scratch_.end()) {
    scratch_.push_back(nullptr);
    slot = scratch_.end() - 1;
  }
  auto request = Make<AllocateMemory>(frame_.context, bytes, kGpuAlignment);
  Check(*frame_.api, frame_.api->allocate_memory(&request), CUSTOMOP_ERROR_MEMORY);
  *slot = new Loan(request.data, bytes, device_, /*input=*/false);
  return StorageRef(*slot);
}

// XLA reuses the memory in stream order, so work that is still queued may go on using it.
void XlaCaller::ReturnScratch(Loan* loan) noexcept {
  auto request = Make<FreeMemory>(frame_.context, loan->bytes, loan->data);
  loan->End();
  Destroy(*frame_.api, frame_.api->free_memory(&request));
}

void XlaCaller::Remember(size_t buffer) {
  // An address may have been used twice, and then the later allocation is the live one.
  int number = static_cast<int>(allocations_.size());
  while (number > 0 && allocations_[number - 1] != results_[buffer].tensor->data) --number;
  // Threads that run the same kernel should not fight over the cache line.
  if (habits_[buffer].load(std::memory_order_relaxed) != number) {
    habits_[buffer].store(number, std::memory_order_relaxed);
  }
}

}  // namespace customop::runtime::xla
