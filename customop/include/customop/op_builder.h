// PD_BUILD_OP and its gradient forms, which add a declaration to this library's registry.
#pragma once

#include "customop/text.h"

namespace customop {
namespace internals {

// A name in a braced list. It borrows its text until the end of the full expression.
struct Name {
  Name(const char* given) : text(given) {}
  Name(const std::string& given) : text(given.c_str()) {}
  const char* text;
};

struct NamePair {
  Name input;
  Name output;
};

CUSTOMOP_COLD inline std::string Suffixed(Name name, const char* suffix) {
  return std::string(name.text).append(suffix);
}

}  // namespace internals

inline std::string Grad(internals::Name name) { return internals::Suffixed(name, "@GRAD"); }
inline std::string Vec(internals::Name name) { return internals::Suffixed(name, "@VECTOR"); }
inline std::string New(internals::Name name) { return internals::Suffixed(name, "@NEW"); }
inline std::string Optional(internals::Name name) { return internals::Suffixed(name, "@OPTIONAL"); }

// A library is never unloaded, so what this allocates is never freed.
class OpBuilder {
 public:
  using Names = std::initializer_list<internals::Name>;

  CUSTOMOP_COLD OpBuilder(const char* name, int order) : op_(new CustomopOp()) {
    op_->name = name;
    op_->order = order;
    customop_register(op_);
  }

  // Each takes a braced list, or a container of strings.
  template <class List = Names>
  OpBuilder& Inputs(const List& names) {
    return Set(op_->inputs, names);
  }
  template <class List = Names>
  OpBuilder& Outputs(const List& names) {
    return Set(op_->outputs, names);
  }
  template <class List = Names>
  OpBuilder& Attrs(const List& declarations) {
    return Set(op_->attrs, declarations);
  }

  template <class Map = std::initializer_list<internals::NamePair>>
  CUSTOMOP_COLD OpBuilder& SetInplaceMap(const Map& pairs) {
    const char** next = new const char*[2 * pairs.size() + 1]();
    op_->inplace = next;
    for (const auto& [input, output] : pairs) {
      *next++ = Copy(input);
      *next++ = Copy(output);
    }
    return *this;
  }

  OpBuilder& SetKernelFn(const CustomopFunction& function) {
    op_->kernel = function;
    return *this;
  }
  OpBuilder& SetInferShapeFn(const CustomopFunction& function) {
    op_->infer_shape = function;
    return *this;
  }
  OpBuilder& SetInferDtypeFn(const CustomopFunction& function) {
    op_->infer_dtype = function;
    return *this;
  }

 private:
  static const char* Copy(internals::Name name) { return __builtin_strdup(name.text); }

  template <class List>
  CUSTOMOP_COLD OpBuilder& Set(const char* const*& field, const List& names) {
    const char** next = new const char*[names.size() + 1]();
    field = next;
    for (const auto& name : names) *next++ = Copy(name);
    return *this;
  }

  CustomopOp* op_;
};

}  // namespace customop

// variant.h replaces these two.
#define CUSTOMOP_BEFORE_OP_
#define CUSTOMOP_BUILDER_(name, order) ::customop::OpBuilder(name, order)

#define CUSTOMOP_BUILD_(variable, name, order)                                 \
  CUSTOMOP_BEFORE_OP_ [[maybe_unused]] static ::customop::OpBuilder variable = \
      CUSTOMOP_BUILDER_(name, order)
#define PD_BUILD_OP(name) CUSTOMOP_BUILD_(customop_op_##name, #name, 0)
#define PD_BUILD_GRAD_OP(name) CUSTOMOP_BUILD_(customop_grad_##name, #name, 1)
#define PD_BUILD_DOUBLE_GRAD_OP(name) CUSTOMOP_BUILD_(customop_double_grad_##name, #name, 2)
