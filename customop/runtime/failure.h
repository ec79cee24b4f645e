// The runtime's one exception, and the text of messages.
#pragma once

#include <exception>
#include <string>

#include "customop/dtype.h"

namespace customop::runtime {

struct Failure : std::exception {
  Failure(int32_t kind, std::string message) : kind(kind), message(std::move(message)) {}
  const char* what() const noexcept override { return message.c_str(); }

  int32_t kind;
  std::string message;
};

// Throws a Failure. The message is a function, so that making it stays out of the caller's code.
template <class Message>
[[noreturn]] __attribute__((cold, noinline)) void Fail(int32_t kind, Message&& message) {
  throw Failure(kind, message());
}

// The exception being handled, as a Failure.
Failure CurrentFailure();

// CustomopHost::format.
std::string Format(const char* pattern, const CustomopValue* values, int64_t count);

std::string Spell(CustomopDevice device);
std::string Spell(const int64_t* sizes, int64_t rank);
// As in "float32[2, 3]".
std::string Spell(const CustomopTensor& tensor);

}  // namespace customop::runtime
