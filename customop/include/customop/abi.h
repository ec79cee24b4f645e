/* The whole contract between an op library and the process that loads it. Valid C99 and C++.
 *
 * A library exports one function, customop_library(), and links nothing of customop's. Built
 * libraries outlive releases, so structs grow only at their end, codes are never reused, and each
 * addition raises CUSTOMOP_ABI_VERSION. A host loads every version up to its own. */
#ifndef CUSTOMOP_ABI_H_
#define CUSTOMOP_ABI_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUSTOMOP_ABI_VERSION 1
#define CUSTOMOP_MAX_RANK 64

/* Tensor element types: constant, code, name, bytes. */
#define CUSTOMOP_DTYPES(X)                 \
  X(UNDEFINED, 0, "undefined", 0)          \
  X(BOOL, 1, "bool", 1)                    \
  X(UINT8, 2, "uint8", 1)                  \
  X(INT8, 3, "int8", 1)                    \
  X(UINT16, 4, "uint16", 2)                \
  X(INT16, 5, "int16", 2)                  \
  X(UINT32, 6, "uint32", 4)                \
  X(INT32, 7, "int32", 4)                  \
  X(UINT64, 8, "uint64", 8)                \
  X(INT64, 9, "int64", 8)                  \
  X(FLOAT32, 10, "float32", 4)             \
  X(FLOAT64, 11, "float64", 8)             \
  X(COMPLEX64, 12, "complex64", 8)         \
  X(COMPLEX128, 13, "complex128", 16)      \
  X(PSTRING, 14, "pstring", 16)            \
  X(FLOAT16, 15, "float16", 2)             \
  X(BFLOAT16, 16, "bfloat16", 2)           \
  X(FLOAT8_E4M3FN, 17, "float8_e4m3fn", 1) \
  X(FLOAT8_E5M2, 18, "float8_e5m2", 1)

#define CUSTOMOP_ENUMERATE_(constant, code, name, bytes) CUSTOMOP_##constant = code,
enum { CUSTOMOP_DTYPES(CUSTOMOP_ENUMERATE_) CUSTOMOP_NUM_DTYPES };
#undef CUSTOMOP_ENUMERATE_

/* Attr types: code and C++ spelling. Each also comes as a std::vector, with CUSTOMOP_LIST set. */
#define CUSTOMOP_ATTR_TYPES(X) \
  X(CUSTOMOP_BOOL, bool)       \
  X(CUSTOMOP_INT32, int)       \
  X(CUSTOMOP_INT64, int64_t)   \
  X(CUSTOMOP_FLOAT32, float)   \
  X(CUSTOMOP_FLOAT64, double)  \
  X(CUSTOMOP_STRING, std::string)

/* The type of a value or parameter is a dtype code or one of these, plus flags. */
enum {
  CUSTOMOP_STRING = 128, /* `size` bytes of UTF-8 */
  CUSTOMOP_SHAPE = 129,  /* `size` int64_t */
  CUSTOMOP_DTYPE = 130,  /* int32_t */
  CUSTOMOP_DEVICE = 131, /* CustomopDevice */
  CUSTOMOP_TENSOR = 132, /* CustomopTensor*, an input */
  CUSTOMOP_OUTPUT = 133, /* CustomopTensor*, for the kernel to fill and return */
  CUSTOMOP_ELEMENT_MASK = 255,
  CUSTOMOP_LIST = 256,
  CUSTOMOP_OPTIONAL = 512
};

/* `data` points to `size` elements. The elements of a list of strings or shapes are values
 * themselves. An absent optional has size -1, and `data` then points to a zeroed element. */
typedef struct CustomopValue {
  uint32_t type;
  int64_t size;
  const void* data;
} CustomopValue;

enum { CUSTOMOP_CPU = 1, CUSTOMOP_GPU = 2, CUSTOMOP_GPU_PINNED = 3 };

typedef struct CustomopDevice {
  int32_t type;
  int32_t id;
} CustomopDevice;

typedef struct CustomopShape {
  int64_t rank;
  int64_t sizes[CUSTOMOP_MAX_RANK];
} CustomopShape;

/* A reference-counted, dense, row-major tensor. Only the host makes one or changes its fields. */
typedef struct CustomopTensor {
  void* data; /* NULL while unallocated, never NULL otherwise */
  int64_t numel;
  CustomopDevice device;
  int32_t dtype;
  CustomopShape shape;
} CustomopTensor;

/* An element of a CUSTOMOP_PSTRING tensor: UTF-8 and then a NUL. All zero is the empty string.
 * If `brief.size` is CUSTOMOP_LONG_STRING, the element owns `block`, which comes from malloc() and
 * is followed by `room` + 1 bytes for the text. */
enum { CUSTOMOP_LONG_STRING = 255 };

typedef struct CustomopText {
  size_t size;
  size_t room;
} CustomopText;

typedef union CustomopString {
  struct {
    char text[15];
    uint8_t size;
  } brief;
  CustomopText* block;
} CustomopString;

/* What went wrong, which selects the caller's exception type. */
enum {
  CUSTOMOP_ERROR_KERNEL = 1,
  CUSTOMOP_ERROR_VALUE = 2,
  CUSTOMOP_ERROR_TYPE = 3,
  CUSTOMOP_ERROR_INDEX = 4,
  CUSTOMOP_ERROR_UNIMPLEMENTED = 5,
  CUSTOMOP_ERROR_MEMORY = 6
};

typedef struct CustomopCall CustomopCall;

/* The host's services. They work on any thread, in or outside a call. One that fails returns NULL
 * or non-zero and sets this thread's error. A returned tensor carries a reference. */
typedef struct CustomopHost {
  uint32_t size;
  uint32_t version;

  void (*set_error)(int32_t kind, const char* message);
  /* The text of this and of `format` lasts until the thread uses the host again. */
  const char* (*last_error)(int32_t* kind);
  /* Like printf, but each value prints as its own type. A NULL pattern joins the values. */
  const char* (*format)(const char* pattern, const CustomopValue* values, int64_t count);

  /* Uninitialised memory, or none yet if `dtype` is CUSTOMOP_UNDEFINED. */
  CustomopTensor* (*create)(const int64_t* sizes, int64_t rank, int32_t dtype,
                            CustomopDevice device);
  /* Shares `base`'s memory from element `offset` on. */
  CustomopTensor* (*view)(CustomopTensor* base, int64_t offset, const int64_t* sizes, int64_t rank);
  void (*retain)(CustomopTensor* tensor);
  void (*release)(CustomopTensor* tensor);
  /* Keeps the memory if it is large enough, and otherwise leaves the tensor unallocated. */
  int (*reshape)(CustomopTensor* tensor, const int64_t* sizes, int64_t rank);
  /* Gives the tensor new memory, unless it has some of this dtype on this device. */
  int (*allocate)(CustomopTensor* tensor, int32_t dtype, CustomopDevice device);
  /* Between tensors of equal numel, across devices, converting the dtype. */
  int (*copy)(CustomopTensor* target, const CustomopTensor* source, int blocking);
  /* `value` is one element of any numeric dtype. */
  int (*fill)(CustomopTensor* target, const CustomopValue* value);

  /* The GPU of the running call's inputs. */
  int32_t (*current_gpu)(void);
  /* The caller's CUDA stream on that device. */
  int (*stream)(CustomopDevice device, void** stream);

  /* Appends one result. The first takes over the reference, even if it fails; NULL is "none". */
  int (*return_tensor)(CustomopCall* call, CustomopTensor* tensor);
  int (*return_shape)(CustomopCall* call, const int64_t* sizes, int64_t rank);
  int (*return_dtype)(CustomopCall* call, int32_t dtype);

  /* Runs `body` on several threads, over ranges that cover [begin, end) and are at least `grain`
   * long. If one returns non-zero, no more are started, and its error becomes this thread's. */
  int (*parallel_for)(int64_t begin, int64_t end, int64_t grain,
                      int (*body)(void* context, int64_t first, int64_t last), void* context);

  /* Runs one of the array functions in customop/math.h, and stores its `num_results` results. A
   * CUSTOMOP_DEVICE argument says where. A name that ends in '_' writes to its first argument. */
  int (*compute)(const char* function, const CustomopValue* args, int64_t num_args,
                 CustomopTensor** results, int64_t num_results);
  /* A tensor on the library's memory. `release(context)` runs when the last tensor on it goes, or
   * at once if this fails. */
  CustomopTensor* (*wrap)(void* data, const int64_t* sizes, int64_t rank, int32_t dtype,
                          CustomopDevice device, void (*release)(void*), void* context);
} CustomopHost;

/* `args` follows the function's parameters and lasts for the call. A tensor argument points to a
 * slot that owns one reference; a kernel may release it and store another there.
 * An input's memory is lent for the call: if a reference outlives it, the tensor gets a copy. */
struct CustomopCall {
  uint32_t size;
  int32_t num_args;
  const CustomopValue* args;
  const CustomopHost* host;
  void* context;
};

/* A kernel, shape function or dtype function. `run` returns 0, or sets an error and returns 1.
 * The host checks `params` against the declaration, and binds inputs and attrs to them by position,
 * each counted separately. If it is NULL, the arguments are the inputs and then the attrs. */
typedef struct CustomopFunction {
  int (*run)(CustomopCall* call);
  void* context;
  const uint32_t* params;
  int64_t num_params;
} CustomopFunction;

/* The string arrays end with NULL, or are NULL if empty. Tensor names take the suffixes @GRAD,
 * @VECTOR, @OPTIONAL and @NEW; attrs read "name: type" or "name: type = default". */
typedef struct CustomopOp {
  uint32_t size;
  int32_t order; /* 0 for the op, 1 for its gradient, 2 for the gradient's */
  const char* name;
  const char* const* inputs;
  const char* const* outputs;
  const char* const* attrs;
  const char* const* inplace; /* input, output, input, output... */
  CustomopFunction kernel;
  CustomopFunction infer_shape;
  CustomopFunction infer_dtype;
  struct CustomopOp* next;
} CustomopOp;

enum { CUSTOMOP_BUILT_WITH_CUDA = 1 };

typedef struct CustomopLibrary {
  uint32_t size;
  uint32_t version;
  uint32_t flags;
  CustomopOp* ops;
  const char* cpu_needs;
  const char* error; /* why the library is unusable, or NULL */
  /* Those of the library's own CUDA runtime, or NULL. The host finds failed launches with them. */
  int (*cuda_last_error)(void);
  const char* (*cuda_error_string)(int error);
} CustomopLibrary;

/* Each source records the instruction sets that it was compiled for as text, "name=1 " apiece,
 * after this prefix. The host finds it in the file, before any of the library's code runs. */
#define CUSTOMOP_CPU_NEEDS_PREFIX "customop needs: "
#define CUSTOMOP_CPU_FEATURES(X)    \
  X(__SSE3__, "sse3")               \
  X(__SSSE3__, "ssse3")             \
  X(__SSE4_1__, "sse4.1")           \
  X(__SSE4_2__, "sse4.2")           \
  X(__POPCNT__, "popcnt")           \
  X(__AVX__, "avx")                 \
  X(__AVX2__, "avx2")               \
  X(__BMI__, "bmi")                 \
  X(__BMI2__, "bmi2")               \
  X(__FMA__, "fma")                 \
  X(__FMA4__, "fma4")               \
  X(__GFNI__, "gfni")               \
  X(__AVX512F__, "avx512f")         \
  X(__AVX512BW__, "avx512bw")       \
  X(__AVX512CD__, "avx512cd")       \
  X(__AVX512DQ__, "avx512dq")       \
  X(__AVX512VL__, "avx512vl")       \
  X(__AVX512VBMI__, "avx512vbmi")   \
  X(__AVX512VBMI2__, "avx512vbmi2") \
  X(__AVX512VNNI__, "avx512vnni")   \
  X(__AVX512BF16__, "avx512bf16")

#ifndef CUSTOMOP_HOST_SIDE

#define CUSTOMOP_QUOTE_(text) #text
#define CUSTOMOP_NEED_(macro, name) name "=" CUSTOMOP_QUOTE_(macro) " "
__attribute__((used)) static const char customop_cpu_needs[] =
    CUSTOMOP_CPU_NEEDS_PREFIX CUSTOMOP_CPU_FEATURES(CUSTOMOP_NEED_);
#undef CUSTOMOP_NEED_
#undef CUSTOMOP_QUOTE_

#ifdef PADDLE_WITH_CUDA
/* Under other names, because CUDA's header is slow to compile and is not ours to repeat. */
extern int customop_cuda_last_error(void) __asm__("cudaGetLastError");
extern const char* customop_cuda_error_string(int error) __asm__("cudaGetErrorString");
#define CUSTOMOP_LIBRARY_FLAGS_ CUSTOMOP_BUILT_WITH_CUDA
#define CUSTOMOP_CUDA_FUNCTIONS_ customop_cuda_last_error, customop_cuda_error_string
#else
#define CUSTOMOP_LIBRARY_FLAGS_ 0
#define CUSTOMOP_CUDA_FUNCTIONS_ NULL, NULL
#endif

/* Weak, so that a library's sources share one of each; hidden, so that libraries share nothing. */
__attribute__((weak, visibility("hidden"))) const CustomopHost* customop_host = NULL;
__attribute__((weak, visibility("hidden"))) CustomopLibrary customop_registry = {
    sizeof(CustomopLibrary), CUSTOMOP_ABI_VERSION,
    CUSTOMOP_LIBRARY_FLAGS_, NULL,
    customop_cpu_needs,      NULL,
    CUSTOMOP_CUDA_FUNCTIONS_};

__attribute__((weak, visibility("default"))) const CustomopLibrary* customop_library(
    const CustomopHost* host) {
  customop_host = host;
  return &customop_registry;
}

static inline void customop_register(CustomopOp* op) {
  op->size = sizeof(CustomopOp);
  op->next = customop_registry.ops;
  customop_registry.ops = op;
}

/* At file scope, registers a static CustomopOp variable when the library loads. */
#define CUSTOMOP_REGISTER(op) \
  __attribute__((constructor)) static void customop_register_##op(void) { customop_register(&op); }

#endif /* CUSTOMOP_HOST_SIDE */

#ifdef __cplusplus
}
#endif

#endif /* CUSTOMOP_ABI_H_ */
