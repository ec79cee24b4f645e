#include "faults.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <initializer_list>

namespace customop::runtime {
namespace {

int report_file;
struct sigaction earlier[NSIG];

void Write(const char* label, uintptr_t number) {
  char line[64];
  const int size = std::snprintf(line, sizeof line, "\n%s 0x%zx\n", label, size_t{number});
  [[maybe_unused]] const auto written = write(report_file, line, size);
}

bool IsOpLibrary(const Dl_info& where) {
  void* library = dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return library && dlsym(library, "customop_library");
}

// Not all of this is safe in a handler, but the most useful line is written first.
void Report(int signal, siginfo_t* info, void*) {
  if (signal == SIGSEGV || signal == SIGBUS)
    Write("fault", reinterpret_cast<uintptr_t>(info->si_addr));
  sigaction(signal, &earlier[signal], nullptr);
  alarm(5);
  void* frames[64];
  const int count = backtrace(frames, 64);
  for (int i = 0; i < count; ++i) {
    Dl_info where;
    if (!dladdr(frames[i], &where) || !IsOpLibrary(where)) continue;
    // After this handler and the kernel's frame comes the faulting instruction. The rest are return
    // addresses, one past their call.
    Write("op", static_cast<char*>(frames[i]) - static_cast<char*>(where.dli_fbase) - (i > 2));
  }
  alarm(0);
  // A fault happens again on return. A signal that was sent does not.
  if (info->si_code <= 0) raise(signal);
}

}  // namespace

void ReportFaults(int file) {
  report_file = file;
  // Its first use loads the unwinder, which must not wait for a crash.
  void* frame;
  backtrace(&frame, 1);

  constexpr size_t kStackBytes = 1 << 18;
  stack_t stack{};
  stack.ss_sp = new char[kStackBytes];
  stack.ss_size = kStackBytes;
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_sigaction = Report;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    sigaction(signal, &action, &earlier[signal]);
  }
}

}  // namespace customop::runtime
