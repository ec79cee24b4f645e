#include "dlpack.h"

#include <algorithm>
#include <cstdlib>

#include "failure.h"

namespace customop::runtime::dlpack {
namespace {

struct Row {
  int32_t dtype;
  uint8_t code;
};

constexpr Row kCodes[] = {
    {CUSTOMOP_FLOAT32, 2},      {CUSTOMOP_FLOAT64, 2},        {CUSTOMOP_FLOAT16, 2},
    {CUSTOMOP_BFLOAT16, 4},     {CUSTOMOP_INT64, 0},          {CUSTOMOP_INT32, 0},
    {CUSTOMOP_INT16, 0},        {CUSTOMOP_INT8, 0},           {CUSTOMOP_UINT64, 1},
    {CUSTOMOP_UINT32, 1},       {CUSTOMOP_UINT16, 1},         {CUSTOMOP_UINT8, 1},
    {CUSTOMOP_BOOL, 6},         {CUSTOMOP_COMPLEX64, 5},      {CUSTOMOP_COMPLEX128, 5},
    {CUSTOMOP_FLOAT8_E5M2, 12}, {CUSTOMOP_FLOAT8_E4M3FN, 10},
};

void DeleteExported(Managed* managed) {
  static_cast<Storage*>(managed->context)->Release();
  std::free(managed);
}

}  // namespace

int32_t FromDlpack(Dtype dtype) {
  for (const Row& row : kCodes) {
    if (row.code == dtype.code && 8 * ItemSize(row.dtype) == dtype.bits && dtype.lanes == 1) {
      return row.dtype;
    }
  }
  return CUSTOMOP_UNDEFINED;
}

Dtype ToDlpack(int32_t dtype) {
  for (const Row& row : kCodes) {
    if (row.dtype == dtype) return {row.code, static_cast<uint8_t>(8 * ItemSize(dtype)), 1};
  }
  throw Failure(CUSTOMOP_ERROR_TYPE,
                std::string("DLPack cannot carry ") + DataTypeName(DataType(dtype)));
}

View ViewOf(const Array& array) {
  void* first = array.data ? static_cast<char*>(array.data) + array.byte_offset : nullptr;
  // Producers disagree on the CPU's id.
  const CustomopDevice device{array.device.type,
                              array.device.type == CUSTOMOP_GPU ? array.device.id : 0};
  return {first, array.sizes, array.rank, FromDlpack(array.dtype), device};
}

bool IsPlain(const Array& array) {
  const View view = ViewOf(array);
  if (view.dtype == CUSTOMOP_UNDEFINED || view.device.type < CUSTOMOP_CPU ||
      view.device.type > CUSTOMOP_GPU_PINNED) {
    return false;
  }
  if (std::count(view.sizes, view.sizes + view.rank, 0)) return true;
  const size_t alignment = std::min<size_t>(ItemSize(view.dtype), 8);
  if (!view.data || reinterpret_cast<uintptr_t>(view.data) & (alignment - 1)) return false;
  int64_t step = 1;
  for (int64_t axis = view.rank; array.strides && axis-- > 0; step *= view.sizes[axis]) {
    if (view.sizes[axis] != 1 && array.strides[axis] != step) return false;
  }
  return true;
}

Managed* Export(TensorRef tensor) {
  const Dtype dtype = ToDlpack(tensor->dtype);
  const int64_t rank = tensor->shape.rank;
  auto* managed = static_cast<Managed*>(std::malloc(sizeof(Managed) + 2 * rank * sizeof(int64_t)));
  if (!managed) throw std::bad_alloc();
  int64_t* sizes = reinterpret_cast<int64_t*>(managed + 1);
  int64_t* strides = sizes + rank;
  for (int64_t axis = rank, step = 1; axis-- > 0; step *= std::max<int64_t>(sizes[axis], 1)) {
    sizes[axis] = tensor->shape.sizes[axis];
    strides[axis] = step;
  }
  // Pinned memory is CPU memory to anyone who does not allocate it.
  const CustomopDevice device = tensor->device.type == CUSTOMOP_GPU ? tensor->device : kCpu;
  const Array array{tensor->data, device, static_cast<int32_t>(rank), dtype, sizes, strides, 0};
  StorageRef storage = tensor->Unique() ? tensor->TakeStorage() : Share(tensor->storage());
  *managed = {{kMajorVersion, kMinorVersion}, storage.release(), DeleteExported, 0, array};
  return managed;
}

}  // namespace customop::runtime::dlpack
