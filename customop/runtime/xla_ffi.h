// The part of XLA's foreign function interface that we use. It is declared here so that the runtime
// builds without JAX; a test compares the layout with jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace customop::runtime::xla {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 3;

constexpr int32_t kMetadataExtension = 1;
constexpr int32_t kArrayAttr = 1;
constexpr int32_t kStringAttr = 4;

// Status codes.
constexpr int32_t kUnknown = 2;
constexpr int32_t kInvalidArgument = 3;
constexpr int32_t kResourceExhausted = 8;
constexpr int32_t kUnimplemented = 12;

// Our name for a dtype, XLA's, and XLA's code.
#define CUSTOMOP_XLA_DTYPES(X) \
  X(BOOL, PRED, 1)             \
  X(INT8, S8, 2)               \
  X(INT16, S16, 3)             \
  X(INT32, S32, 4)             \
  X(INT64, S64, 5)             \
  X(UINT8, U8, 6)              \
  X(UINT16, U16, 7)            \
  X(UINT32, U32, 8)            \
  X(UINT64, U64, 9)            \
  X(FLOAT16, F16, 10)          \
  X(FLOAT32, F32, 11)          \
  X(FLOAT64, F64, 12)          \
  X(COMPLEX64, C64, 15)        \
  X(BFLOAT16, BF16, 16)        \
  X(COMPLEX128, C128, 18)      \
  X(FLOAT8_E5M2, F8E5M2, 19)   \
  X(FLOAT8_E4M3FN, F8E4M3FN, 20)

struct Context;
// Null means success. Whoever receives one owns it.
struct Error;

struct Extension {
  size_t size;
  int32_t type;
  Extension* next;
};

// How most structs begin. The size tells XLA which fields the writer knows.
struct Header {
  size_t size;
  Extension* extensions;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

// XLA calls a handler with this, and nothing to run, when the handler is registered.
struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Header header;
  int32_t dtype;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};

struct Buffers {
  Header header;
  int64_t count;
  const int32_t* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t size;
};

struct Array {
  int32_t dtype;
  size_t size;
  const void* data;
};

struct Attrs {
  Header header;
  int64_t count;
  const int32_t* kinds;
  const Text* const* names;
  const void* const* values;
};

struct CreateError {
  Header header;
  const char* message;
  int32_t code;
};

struct ReadError {
  Header header;
  Error* error;
  const char* message;
  // Written from version 0.4 on.
  int32_t code;
};

struct DestroyError {
  Header header;
  Error* error;
};

struct GetStream {
  Header header;
  Context* context;
  void* stream;
};

struct GetDevice {
  Header header;
  Context* context;
  int32_t ordinal;
};

struct AllocateMemory {
  Header header;
  Context* context;
  size_t bytes;
  size_t alignment;
  void* data;
};

struct FreeMemory {
  Header header;
  Context* context;
  size_t bytes;
  void* data;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  Error* (*create_error)(CreateError*);
  void (*read_error)(ReadError*);
  void (*destroy_error)(DestroyError*);
  const void* unused_registration;
  Error* (*get_stream)(GetStream*);
  const void* unused_state[4];
  Error* (*allocate_memory)(AllocateMemory*);
  Error* (*free_memory)(FreeMemory*);
  const void* unused_scheduling[6];
  Error* (*get_device)(GetDevice*);
};

struct CallFrame {
  Header header;
  const Api* api;
  Context* context;
  int32_t stage;
  Buffers operands;
  Buffers results;
  Attrs attrs;
};

// The argument of one of the Api's functions.
template <class Request, class... Fields>
Request Make(Fields... fields) {
  return {{sizeof(Request), nullptr}, fields...};
}

}  // namespace customop::runtime::xla
