/* An op in C, through the ABI header alone. */
#include "customop/abi.h"

static int add_offset(CustomopCall* call) {
  const CustomopHost* host = call->host;
  const CustomopTensor* x = *(CustomopTensor* const*)call->args[0].data;
  const double offset = *(const double*)call->args[1].data;
  if (x->dtype != CUSTOMOP_FLOAT64) {
    host->set_error(CUSTOMOP_ERROR_TYPE, "x must be float64");
    return 1;
  }
  CustomopTensor* out = host->create(x->shape.sizes, x->shape.rank, x->dtype, x->device);
  if (!out) return 1;
  for (int64_t i = 0; i < x->numel; ++i) ((double*)out->data)[i] = ((double*)x->data)[i] + offset;
  return host->return_tensor(call, out);
}

static int same_shape(CustomopCall* call) {
  return call->host->return_shape(call, (const int64_t*)call->args[0].data, call->args[0].size);
}

static CustomopOp add_offset_op = {
    .name = "add_offset",
    .inputs = (const char*[]){"X", NULL},
    .outputs = (const char*[]){"Out", NULL},
    .attrs = (const char*[]){"offset: double = 1", NULL},
    .kernel = {.run = add_offset},
    .infer_shape = {.run = same_shape},
};
CUSTOMOP_REGISTER(add_offset_op)
