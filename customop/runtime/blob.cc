#include "blob.h"

#include "failure.h"

namespace customop::runtime {
namespace {

class Blob final : public Storage {
 public:
  Blob(const View& view, void (*release)(void*), void* context)
      : Storage(view.data, 0, view.device), release_(release), context_(context) {
    foreign = true;
  }
  ~Blob() override {
    if (release_) release_(context_);
  }

 private:
  void (*release_)(void*);
  void* context_;
};

}  // namespace

TensorRef WrapBlob(const View& view, void (*release)(void*), void* context) {
  StorageRef blob(new Blob(view, release, context));
  if (!VisitNumeric(view.dtype, [](auto) {})) {
    throw Failure(CUSTOMOP_ERROR_TYPE, std::string("from_blob needs a numeric dtype, got ") +
                                           DataTypeName(DataType(view.dtype)));
  }
  TensorRef tensor = Tensor::On(std::move(blob), view);
  tensor->storage()->bytes = tensor->bytes();
  if (view.data) return tensor;
  if (tensor->numel) throw Failure(CUSTOMOP_ERROR_VALUE, "from_blob was given a null pointer");
  return Tensor::Create(view.sizes, view.rank, view.dtype, view.device);
}

}  // namespace customop::runtime
