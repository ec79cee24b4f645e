/* Stands for a library that a user built with version 1 of the ABI. Never update it.
 * It includes no header of ours, so that it stays as it was when they change. */
#include <stddef.h>
#include <stdint.h>

enum { INT32 = 7, INT64 = 9, FLOAT64 = 11, TENSOR = 132, LIST = 256, OPTIONAL = 512 };

typedef struct {
  int32_t type, id;
} Device;

typedef struct {
  uint32_t type;
  int64_t size;
  const void* data;
} Value;

typedef struct {
  double* data;
  int64_t numel;
  Device device;
  int32_t dtype;
  int64_t rank, sizes[64];
} Tensor;

typedef struct {
  uint32_t size, version;
  void (*set_error)(int32_t, const char*);
  void* last_error_and_format[2];
  Tensor* (*create)(const int64_t*, int64_t, int32_t, Device);
  void* view_to_stream[9];
  int (*return_tensor)(void*, Tensor*);
  int (*return_shape)(void*, const int64_t*, int64_t);
  int (*return_dtype)(void*, int32_t);
  void* parallel_for;
  int (*compute)(const char*, const Value*, int64_t, Tensor**, int64_t);
} Host;

typedef struct {
  uint32_t size;
  int32_t num_args;
  const Value* args;
  const Host* host;
} Call;

typedef struct {
  int (*run)(Call*);
  void* context;
  const uint32_t* params;
  int64_t num_params;
} Function;

/* A later host must go by `size`. If it reads a field that was added since, it finds `beyond`. */
typedef struct Op {
  uint32_t size;
  int32_t order;
  const char *name, **inputs, **outputs, **attrs, **inplace;
  Function kernel, infer_shape, infer_dtype;
  struct Op* next;
  intptr_t beyond[4];
} Op;

typedef struct {
  uint32_t size, version, flags;
  Op* ops;
  const char *cpu_needs, *error;
  void* cuda_functions[2];
  intptr_t beyond[4];
} Library;

#define NAMES(...) \
  (const char*[]) { __VA_ARGS__, NULL }
#define ARG(type, index) ((type const*)call->args[index].data)
#define OP(...) {.size = offsetof(Op, beyond), .beyond = {1, 1, 1, 1}, __VA_ARGS__}

/* The last of xs, plus bias if there is one, times the last of the factors. */
static int mix(Call* call) {
  const Tensor* x = ARG(Tensor*, 0)[call->args[0].size - 1];
  if (x->dtype != FLOAT64) return call->host->set_error(3, "float64 only"), 1;
  const double bias = call->args[1].size < 0 ? 0 : ARG(Tensor*, 1)[0]->data[0];
  const int32_t factor = ARG(int32_t, 2)[call->args[2].size - 1];
  Tensor* out = call->host->create(x->sizes, x->rank, x->dtype, x->device);
  for (int64_t i = 0; i < x->numel; ++i) out->data[i] = (x->data[i] + bias) * factor;
  return call->host->return_tensor(call, out);
}

static int computed(Call* call, const char* function) {
  Tensor* out = NULL;
  return call->host->compute(function, call->args, call->num_args, &out, 1) ||
         call->host->return_tensor(call, out);
}

static int exponential(Call* call) { return computed(call, "exp"); }
static int product(Call* call) { return computed(call, "multiply"); }

static int same_shape(Call* call) {
  return call->host->return_shape(call, ARG(int64_t, 0), call->args[0].size);
}

static int same_dtype(Call* call) { return call->host->return_dtype(call, *ARG(int32_t, 0)); }

static int bump(Call* call) {
  ARG(Tensor*, 0)[0]->data[0] += *ARG(int64_t, 1);
  return 0;
}

static Op ops[] = {
    OP(.name = "mix", .inputs = NAMES("Xs@VECTOR", "Bias@OPTIONAL"), .outputs = NAMES("Out"),
       .attrs = NAMES("factors: std::vector<int>"), .next = ops + 1,
       .kernel = {mix, NULL, (uint32_t[]){TENSOR | LIST, TENSOR | OPTIONAL, INT32 | LIST}, 3}),
    OP(.name = "exp", .inputs = NAMES("X"), .outputs = NAMES("Out"), .kernel = {exponential},
       .infer_shape = {same_shape}, .infer_dtype = {same_dtype}, .next = ops + 2),
    OP(.name = "exp", .order = 1, .inputs = NAMES("Out", "Out@GRAD"), .outputs = NAMES("X@GRAD"),
       .kernel = {product}, .next = ops + 3),
    OP(.name = "bump", .inputs = NAMES("X"), .outputs = NAMES("Out"), .inplace = NAMES("X", "Out"),
       .attrs = NAMES("by: int64_t = 5"), .kernel = {bump}),
};

static const Library library = {.size = offsetof(Library, beyond),
                                .version = 1,
                                .ops = ops,
                                .cpu_needs = "customop needs: avx2=__AVX2__ ",
                                .beyond = {1, 1, 1, 1}};

__attribute__((visibility("default"))) const Library* customop_library(const Host* host) {
  return &library;
}
