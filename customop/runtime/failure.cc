#include "failure.h"

#include <cstring>
#include <iomanip>
#include <sstream>

#include "elements.h"

namespace customop::runtime {
namespace {

// One printf conversion. Its letter only styles a value; the value's own type decides the rest.
struct Conversion {
  std::ios::fmtflags flags = std::ios::boolalpha;
  char fill = ' ';
  int width = 0;
  int precision = -1;
};

int ReadCount(const char*& at) {
  constexpr int kWidest = 1000;
  int count = 0;
  while (*at >= '0' && *at <= '9') count = std::min(kWidest, count * 10 + *at++ - '0');
  return count;
}

// Reads what follows a '%', and leaves `at` after it.
Conversion ReadConversion(const char*& at) {
  Conversion conversion;
  for (; *at && std::strchr("-+0# ", *at); ++at) {
    if (*at == '-') conversion.flags |= std::ios::left;
    if (*at == '+') conversion.flags |= std::ios::showpos;
    if (*at == '#') conversion.flags |= std::ios::showbase;
    if (*at == '0') conversion.fill = '0';
  }
  conversion.width = ReadCount(at);
  if (*at == '.') conversion.precision = ReadCount(++at);
  at += std::strspn(at, "hlLjzt");
  const char letter = *at ? *at++ : 's';
  if (letter != 's') conversion.flags &= ~std::ios::boolalpha;
  if (std::strchr("xXp", letter)) conversion.flags |= std::ios::hex;
  if (std::strchr("XEG", letter)) conversion.flags |= std::ios::uppercase;
  if (std::strchr("fF", letter)) conversion.flags |= std::ios::fixed;
  if (std::strchr("eE", letter)) conversion.flags |= std::ios::scientific;
  return conversion;
}

std::string Text(const CustomopValue& value) {
  switch (value.type) {
    case CUSTOMOP_STRING:
      return {static_cast<const char*>(value.data), static_cast<size_t>(value.size)};
    case CUSTOMOP_SHAPE:
      return Spell(static_cast<const int64_t*>(value.data), value.size);
    case CUSTOMOP_DTYPE:
      return DataTypeName(*static_cast<const DataType*>(value.data));
    case CUSTOMOP_DEVICE:
      return Spell(*static_cast<const CustomopDevice*>(value.data));
    default:
      return "<unprintable>";
  }
}

void Print(std::ostream& out, const Conversion& conversion, const CustomopValue& value) {
  out.flags(conversion.flags);
  out << std::setfill(conversion.fill) << std::setw(conversion.width)
      << std::setprecision(conversion.precision < 0 ? 6 : conversion.precision);
  const bool printed = VisitNumeric(value.type, [&](auto tag) {
    using T = decltype(tag);
    const T number = *static_cast<const T*>(value.data);
    if constexpr (std::is_same_v<T, bool>) {
      out << number;
    } else if constexpr (std::is_same_v<T, complex64> || std::is_same_v<T, complex128>) {
      out << '(' << number.real << ", " << number.imag << ')';
    } else {
      out << +number;
    }
  });
  if (!printed) out << Text(value).substr(0, conversion.precision);
}

}  // namespace

Failure CurrentFailure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return {CUSTOMOP_ERROR_MEMORY, "out of memory"};
  } catch (const std::exception& error) {
    return {CUSTOMOP_ERROR_KERNEL, error.what()};
  }
}

std::string Format(const char* pattern, const CustomopValue* values, int64_t count) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  const CustomopValue* const end = values + count;
  for (const char* at = pattern ? pattern : ""; *at;) {
    const char character = *at++;
    if (character == '%' && *at == '%') {
      out << *at++;
    } else if (character == '%' && values != end) {
      Print(out, ReadConversion(at), *values++);
    } else {
      out << character;
    }
  }
  for (; values != end; ++values) Print(out << (pattern ? " " : ""), {}, *values);
  return out.str();
}

std::string Spell(CustomopDevice device) {
  switch (device.type) {
    case CUSTOMOP_CPU:
      return "Place(cpu)";
    case CUSTOMOP_GPU:
      return "Place(gpu:" + std::to_string(device.id) + ")";
    case CUSTOMOP_GPU_PINNED:
      return "Place(gpu_pinned)";
    default:
      return "Place(undefined)";
  }
}

std::string Spell(const int64_t* sizes, int64_t rank) {
  std::string text = "[";
  for (int64_t axis = 0; axis < rank; ++axis) {
    text += (axis ? ", " : "") + std::to_string(sizes[axis]);
  }
  return text + "]";
}

std::string Spell(const CustomopTensor& tensor) {
  return DataTypeName(DataType(tensor.dtype)) + Spell(tensor.shape.sizes, tensor.shape.rank);
}

}  // namespace customop::runtime
