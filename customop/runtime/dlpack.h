// The structs of the DLPack 1.x specification, and their translation to ours.
#pragma once

#include "tensor.h"

namespace customop::runtime::dlpack {

constexpr uint32_t kMajorVersion = 1;
constexpr uint32_t kMinorVersion = 3;

constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kCopied = 2;

struct Version {
  uint32_t major;
  uint32_t minor;
};

struct Dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct Array {
  void* data;
  CustomopDevice device;  // Our device types have DLPack's codes.
  int32_t rank;
  Dtype dtype;
  int64_t* sizes;
  int64_t* strides;  // In elements. Null means dense.
  uint64_t byte_offset;
};

struct LegacyManaged {
  Array array;
  void* context;
  void (*deleter)(LegacyManaged*);
};

struct Managed {
  Version version;
  void* context;
  void (*deleter)(Managed*);
  uint64_t flags;
  Array array;
};

// What a tensor type's __dlpack_c_exchange_api__ capsule holds. Each function returns 0 on success.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  int (*allocate)(Array* prototype, Managed** result, void* error_context,
                  void (*set_error)(void* error_context, const char* kind, const char* message));
  int (*managed_from_object)(void* object, Managed** result);
  int (*object_from_managed)(Managed* managed, void** object);
  int (*borrow)(void* object, Array* result);  // May be null.
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// CUSTOMOP_UNDEFINED if we have no such dtype.
int32_t FromDlpack(Dtype dtype);
Dtype ToDlpack(int32_t dtype);

// The array's first element, shape, dtype and device, whatever its strides.
View ViewOf(const Array& array);

// Whether a kernel can use the array as it is: dense, aligned, and of a dtype and device we know.
bool IsPlain(const Array& array);

// The deleter releases the tensor, and needs no GIL.
Managed* Export(TensorRef tensor);

}  // namespace customop::runtime::dlpack
