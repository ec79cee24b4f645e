// Checks, and the exception that carries a failed one to the edge of the library.
#pragma once

#include <exception>

#include "customop/text.h"

namespace customop {

class Error : public std::exception {
 public:
  Error(int32_t kind, std::string message) : kind_(kind), message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }
  int32_t kind() const { return kind_; }

 private:
  int32_t kind_;
  std::string message_;
};

// The last argument of PADDLE_ENFORCE_* and PADDLE_THROW.
struct ErrorSummary {
  int32_t kind = CUSTOMOP_ERROR_KERNEL;
  std::string message;

  ErrorSummary() = default;
  template <class... Args>
  explicit ErrorSummary(const std::string& pattern, const Args&... args)
      : message(internals::Format(pattern.c_str(), {args...})) {}

  const std::string& error_message() const { return message; }
  const std::string& to_string() const { return message; }
  CustomopValue abi_value() const { return internals::Piece(message); }
};

namespace errors {

#define CUSTOMOP_ERROR_(Name, error_kind)                              \
  template <class... Args>                                             \
  CUSTOMOP_COLD ErrorSummary Name(const Args&... pattern_and_values) { \
    ErrorSummary summary(pattern_and_values...);                       \
    summary.kind = CUSTOMOP_ERROR_##error_kind;                        \
    return summary;                                                    \
  }
CUSTOMOP_ERROR_(InvalidArgument, VALUE)
CUSTOMOP_ERROR_(InvalidType, TYPE)
CUSTOMOP_ERROR_(OutOfRange, INDEX)
CUSTOMOP_ERROR_(Unimplemented, UNIMPLEMENTED)
CUSTOMOP_ERROR_(ResourceExhausted, MEMORY)
CUSTOMOP_ERROR_(AlreadyExists, KERNEL)
CUSTOMOP_ERROR_(ExecutionTimeout, KERNEL)
CUSTOMOP_ERROR_(External, KERNEL)
CUSTOMOP_ERROR_(Fatal, KERNEL)
CUSTOMOP_ERROR_(NotFound, KERNEL)
CUSTOMOP_ERROR_(PermissionDenied, KERNEL)
CUSTOMOP_ERROR_(PreconditionNotMet, KERNEL)
CUSTOMOP_ERROR_(Unavailable, KERNEL)
#undef CUSTOMOP_ERROR_

}  // namespace errors

namespace internals {

[[noreturn]] CUSTOMOP_COLD inline void Raise(int32_t kind, const char* pattern, Pieces pieces) {
  throw Error(kind, Format(pattern, pieces));
}

[[noreturn]] CUSTOMOP_COLD inline void RaiseAt(const char* file, int line, const char* fallback,
                                               Pieces message) {
  Raise(CUSTOMOP_ERROR_KERNEL, "%s [%s:%d]",
        {message.size() ? Format(nullptr, message).c_str() : fallback, file, line});
}

[[noreturn]] CUSTOMOP_COLD inline void RaiseAt(const char* file, int line,
                                               const ErrorSummary& summary, Pieces hint) {
  const char* gap = summary.message.empty() || !hint.size() ? "" : " ";
  Raise(summary.kind, "%s%s%s [%s:%d]", {summary, gap, Format(nullptr, hint), file, line});
}

[[noreturn]] CUSTOMOP_COLD inline void RaiseHostError() {
  int32_t kind = CUSTOMOP_ERROR_KERNEL;
  const char* message = customop_host->last_error(&kind);
  throw Error(kind, message);
}

inline void Require(int host_status) {
  if (host_status) RaiseHostError();
}

// Hands the exception being handled to the host, and gives the status of a failed function.
CUSTOMOP_COLD inline int ReportException() noexcept {
  const auto set_error = customop_host->set_error;
  try {
    throw;
  } catch (const Error& error) {
    set_error(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    set_error(CUSTOMOP_ERROR_MEMORY, "out of memory (std::bad_alloc)");
  } catch (const std::exception& error) {
    set_error(CUSTOMOP_ERROR_KERNEL, error.what());
  } catch (const std::string& text) {
    set_error(CUSTOMOP_ERROR_KERNEL, text.c_str());
  } catch (const char* text) {
    set_error(CUSTOMOP_ERROR_KERNEL, text);
  } catch (...) {
    set_error(CUSTOMOP_ERROR_KERNEL, "a C++ exception that is not a std::exception was thrown");
  }
  return 1;
}

}  // namespace internals
}  // namespace customop

#define PD_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define PD_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

// The message is the arguments, joined.
#define PD_THROW(...) \
  ::customop::internals::RaiseAt(__FILE__, __LINE__, "PD_THROW was reached", {__VA_ARGS__})

#define PD_CHECK(condition, ...)                                                      \
  do {                                                                                \
    if (PD_UNLIKELY(!(condition))) {                                                  \
      ::customop::internals::RaiseAt(__FILE__, __LINE__, "check failed: " #condition, \
                                     {__VA_ARGS__});                                  \
    }                                                                                 \
  } while (0)

// The message is one of errors::*, or a printf-style pattern and its values.
#define PADDLE_THROW(...) \
  ::customop::internals::RaiseAt(__FILE__, __LINE__, ::customop::ErrorSummary(__VA_ARGS__), {})

#ifdef __CUDA_ARCH__
#define PADDLE_ENFORCE(condition, ...)                                      \
  do {                                                                      \
    if (!(condition)) {                                                     \
      printf("check failed: %s [%s:%d]\n", #condition, __FILE__, __LINE__); \
      __trap();                                                             \
    }                                                                       \
  } while (0)
#else
#define PADDLE_ENFORCE(condition, ...)                                                          \
  do {                                                                                          \
    if (PD_UNLIKELY(!(condition))) {                                                            \
      ::customop::internals::RaiseAt(__FILE__, __LINE__, ::customop::ErrorSummary(__VA_ARGS__), \
                                     {"(expected " #condition ")"});                            \
    }                                                                                           \
  } while (0)
#endif

// The operands are copied: `x.shape()[0]` refers into a temporary.
#define CUSTOMOP_ENFORCE_(left, op, right, text, ...)                                 \
  do {                                                                                \
    const auto customop_left = (left);                                                \
    const auto customop_right = (right);                                              \
    if (PD_UNLIKELY(!(customop_left op customop_right))) {                            \
      ::customop::internals::RaiseAt(                                                 \
          __FILE__, __LINE__, ::customop::ErrorSummary(__VA_ARGS__),                  \
          {"(expected " text ", got ", customop_left, " and ", customop_right, ")"}); \
    }                                                                                 \
  } while (0)

#define PADDLE_ENFORCE_EQ(a, b, ...) CUSTOMOP_ENFORCE_(a, ==, b, #a " == " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_NE(a, b, ...) CUSTOMOP_ENFORCE_(a, !=, b, #a " != " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_GT(a, b, ...) CUSTOMOP_ENFORCE_(a, >, b, #a " > " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_GE(a, b, ...) CUSTOMOP_ENFORCE_(a, >=, b, #a " >= " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_LT(a, b, ...) CUSTOMOP_ENFORCE_(a, <, b, #a " < " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_LE(a, b, ...) CUSTOMOP_ENFORCE_(a, <=, b, #a " <= " #b, __VA_ARGS__)
#define PADDLE_ENFORCE_NOT_NULL(pointer, ...) PADDLE_ENFORCE((pointer) != nullptr, __VA_ARGS__)
#define PADDLE_ENFORCE_LE_INT_MAX(value, name) \
  PADDLE_ENFORCE_LE(value, INT32_MAX,          \
                    ::customop::errors::InvalidArgument("%s does not fit in an int.", name))
