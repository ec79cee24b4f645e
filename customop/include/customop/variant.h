// Part of a build only for a variant of a specialised op. A generated prelude defines
//   CUSTOMOP_VARIANT_OP            the op's name
//   CUSTOMOP_VARIANT_MACROS(X)     X(name, value) for each macro
// and, if any attr is constant,
//   CUSTOMOP_VARIANT_CONSTANTS(X)  X(attr, Type, size, items...), numbering them from 0
//   CUSTOMOP_VARIANT_USES(X)       X(order, parameter, attr) for each parameter that takes one
#pragma once

#include "customop/binding.h"
#include "customop/op_builder.h"

#if defined(CUSTOMOP_VARIANT_CONSTANTS) && defined(__GLIBCXX__)
// `mode == "mean"` calls this, and libstdc++ would keep its body to itself.
template int std::basic_string<char>::compare(const char*) const;
#endif

namespace customop::internals::variant {

constexpr bool SameText(const char* left, const char* right) {
  while (*left && *left == *right) ++left, ++right;
  return *left == *right;
}

#ifdef CUSTOMOP_VARIANT_CONSTANTS

// An optimiser forgets what a heap object holds at the first call that it cannot see into, and
// C++17 has no constexpr string or vector. So they are laid out here in read-only memory, as
// libstdc++'s ABI fixes them. With another library they stay run-time values.
#if defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI && !defined(_GLIBCXX_DEBUG)
inline constexpr bool kLayoutsAreKnown = true;
#else
inline constexpr bool kLayoutsAreKnown = false;
#endif

struct Text {
  const char* data = "";
  size_t size = 0;
  size_t capacity = size;
  char unused[16 - sizeof(size_t)] = {};
};

template <class Element>
struct ItemOf {
  using Type = Element;
};
template <>
struct ItemOf<std::string> {
  using Type = Text;
};
template <class Element>
struct ItemOf<std::vector<Element>> : ItemOf<Element> {};

template <int kAttr>
struct Constant {
  using Type = void;
};

#define CUSTOMOP_ROW_(attr, AttrType, size, ...)                          \
  template <>                                                             \
  struct Constant<attr> {                                                 \
    using Type = AttrType;                                                \
    static constexpr size_t kSize = size;                                 \
    static constexpr ItemOf<Type>::Type kItems[size + 1] = {__VA_ARGS__}; \
  };
CUSTOMOP_VARIANT_CONSTANTS(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_

// The constant for a parameter of the kernel of the op (order 0) or of a grad op, or -1.
constexpr int AttrAt([[maybe_unused]] int order, [[maybe_unused]] size_t parameter) {
#define CUSTOMOP_ROW_(at_order, at_parameter, attr) \
  if (order == at_order && parameter == at_parameter) return attr;
  CUSTOMOP_VARIANT_USES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
  return -1;
}

// kImage has the bytes of a Known::Type.
template <class Known, class Type = typename Known::Type>
struct Layout {
  static constexpr const auto& kImage = Known::kItems[0];
};

template <class Known, class Element>
struct Layout<Known, std::vector<Element>> {
  static constexpr const typename ItemOf<Element>::Type* kImage[] = {
      Known::kItems, Known::kItems + Known::kSize, Known::kItems + Known::kSize};
};

template <class Known>
struct Layout<Known, std::vector<bool>> {
  static constexpr size_t kWidth = 8 * sizeof(unsigned long);
  struct Words {
    unsigned long at[Known::kSize / kWidth + 1];
  };
  static constexpr Words Pack() {
    Words words{};
    for (size_t i = 0; i < Known::kSize; ++i) {
      words.at[i / kWidth] |= static_cast<unsigned long>(Known::kItems[i]) << i % kWidth;
    }
    return words;
  }
  static constexpr Words kWords = Pack();
  static constexpr const unsigned long* kLast = kWords.at + Known::kSize / kWidth;

  struct Bit {
    const unsigned long* word;
    unsigned offset;
  };
  struct Image {
    Bit begin, end;
    const unsigned long* limit;
  };
  static constexpr Image kImage = {{kWords.at, 0}, {kLast, Known::kSize % kWidth}, kLast + 1};
};

template <class Known, class Param, class Type = std::decay_t<Param>>
inline constexpr bool kFolds =
    std::is_same_v<typename Known::Type, Type> && std::is_convertible_v<const Type&, Param> &&
    (std::is_arithmetic_v<Type> || kLayoutsAreKnown);

// The constant, if the parameter has one, and otherwise the argument.
template <class Known, class Param>
decltype(auto) Fold([[maybe_unused]] std::remove_reference_t<Param>& argument) {
  if constexpr (kFolds<Known, Param>) {
    static_assert(sizeof(Layout<Known>::kImage) == sizeof(Param));
    const void* image = &Layout<Known>::kImage;
    return *static_cast<const typename Known::Type*>(image);
  } else {
    return std::forward<Param>(argument);
  }
}

template <class Value>
bool Identical(const Value& left, const Value& right) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return __builtin_memcmp(&left, &right, sizeof left) == 0;
  } else {
    if (left.size() != right.size()) return false;
    for (size_t i = 0; i < left.size(); ++i) {
      if (!Identical<typename Value::value_type>(left[i], right[i])) return false;
    }
    return true;
  }
}

template <class Known, class Param>
bool Holds([[maybe_unused]] std::remove_reference_t<Param>& argument) {
  if constexpr (kFolds<Known, Param>) {
    return Identical<typename Known::Type>(argument, Fold<Known, Param>(argument));
  } else {
    return true;
  }
}

// An op and its grad op that use one function in one way share this, which halves the build.
template <auto kFunction, class Attrs, class Result, class... Params>
struct Folding;

template <auto kFunction, int... kAttr, class Result, class... Params>
struct Folding<kFunction, std::integer_sequence<int, kAttr...>, Result, Params...> {
  static constexpr bool kAny = (kFolds<Constant<kAttr>, Params> || ...);

  // Inlining is what carries a constant into the kernel's helpers and lambdas.
  __attribute__((flatten, noinline)) static Result Folded(Params&... arguments) {
    return kFunction(Fold<Constant<kAttr>, Params>(arguments)...);
  }

  // Other values still get the right answer, whoever calls this library.
  static Result Kernel(Params... arguments) {
    if ((Holds<Constant<kAttr>, Params>(arguments) && ...)) return Folded(arguments...);
    return kFunction(std::forward<Params>(arguments)...);
  }
};

template <int kOrder, size_t... kIndex>
std::integer_sequence<int, AttrAt(kOrder, kIndex)...> AttrsOf(std::index_sequence<kIndex...>);

template <int kOrder, auto kFunction, class Result, class... Params>
CustomopFunction BindFolded(Result (*function)(Params...)) {
  using Attrs = decltype(AttrsOf<kOrder>(std::index_sequence_for<Params...>()));
  using Bound = Folding<kFunction, Attrs, Result, Params...>;
  if constexpr (Bound::kAny) {
    // The host looks for this text, to know that the build was of any use.
    __asm__ volatile("" : : "r"(static_cast<const char*>("customop: attrs are constant")));
    return Bind(&Bound::Kernel);
  } else {
    return Bind(function);
  }
}

// What PD_KERNEL gives. One function may serve several ops, so only the builder can fold it.
template <auto kFunction>
struct NamedKernel : CustomopFunction {
  NamedKernel() : CustomopFunction(Bind(kFunction)) {}
};

// Its type carries the order along the chain of calls, to SetKernelFn.
template <int kOrder>
struct FoldingBuilder : OpBuilder {
  using OpBuilder::OpBuilder;

#define CUSTOMOP_CHAINED_(Method, ...)            \
  template <class Given = __VA_ARGS__>            \
  FoldingBuilder& Method(const Given& argument) { \
    OpBuilder::Method(argument);                  \
    return *this;                                 \
  }
  CUSTOMOP_CHAINED_(Inputs, Names)
  CUSTOMOP_CHAINED_(Outputs, Names)
  CUSTOMOP_CHAINED_(Attrs, Names)
  CUSTOMOP_CHAINED_(SetInplaceMap, std::initializer_list<NamePair>)
  CUSTOMOP_CHAINED_(SetInferShapeFn, CustomopFunction)
  CUSTOMOP_CHAINED_(SetInferDtypeFn, CustomopFunction)
  CUSTOMOP_CHAINED_(SetKernelFn, CustomopFunction)
#undef CUSTOMOP_CHAINED_

  template <auto kFunction>
  FoldingBuilder& SetKernelFn(const NamedKernel<kFunction>&) {
    return SetKernelFn(BindFolded<kOrder, kFunction>(kFunction));
  }
};

#undef PD_KERNEL
#define PD_KERNEL(...) ::customop::internals::variant::NamedKernel<&__VA_ARGS__>()

#undef CUSTOMOP_BUILDER_
#define CUSTOMOP_BUILDER_(name, order)                                                    \
  std::conditional_t<::customop::internals::variant::SameText(name, CUSTOMOP_VARIANT_OP), \
                     ::customop::internals::variant::FoldingBuilder<order>,               \
                     ::customop::OpBuilder>(name, order)

#endif  // CUSTOMOP_VARIANT_CONSTANTS

}  // namespace customop::internals::variant

// A source's own #define would replace the variant's value, with no more than a warning.
#define CUSTOMOP_SPELL_(...) #__VA_ARGS__
#define CUSTOMOP_UNCHANGED_(name, ...)                                                           \
  static_assert(::customop::internals::variant::SameText(CUSTOMOP_SPELL_(name), #__VA_ARGS__) || \
                    ::customop::internals::variant::SameText(CUSTOMOP_SPELL_(name), #name),      \
                "specialize() defines " #name                                                    \
                ", and the source defines it again; put that "                                   \
                "#define inside #ifndef " #name);
#undef CUSTOMOP_BEFORE_OP_
#define CUSTOMOP_BEFORE_OP_ CUSTOMOP_VARIANT_MACROS(CUSTOMOP_UNCHANGED_)
