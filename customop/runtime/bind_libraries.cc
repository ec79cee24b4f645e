// Opens a library and shows Python its declarations.
#include <dlfcn.h>
#include <pthread.h>

#include <set>

#include "bindings.h"
#include "extensions.h"
#include "faults.h"
#include "host.h"
#include "kernel.h"
#include "values.h"

namespace customop::runtime {
namespace {

// Runs a shape or dtype function.
class Inference final : public Call {
 public:
  void TakeShape(const int64_t* sizes, int64_t rank) override {
    shapes.emplace_back(sizes, sizes + rank);
  }
  void TakeDtype(int32_t dtype) override { dtypes.push_back(dtype); }

  std::vector<std::vector<int64_t>> shapes;
  std::vector<int32_t> dtypes;
};

py::object Infer(const Function& function, const std::string& op,
                 const std::vector<std::pair<uint32_t, py::object>>& arguments) {
  Values values(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!values.Read(i, arguments[i].first, arguments[i].second.ptr())) {
      throw py::type_error(op + "(): cannot pass " + std::string(py::repr(arguments[i].second)) +
                           " to a shape or dtype function");
    }
  }
  return Named(op, [&] {
    Inference inference;
    WithoutGil([&] { inference.Run(function, values.data(), arguments.size()); });
    return Owned(py::make_tuple(inference.shapes, inference.dtypes).release().ptr());
  });
}

py::str Text(const char* text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace");
  return py::reinterpret_steal<py::str>(Own(decoded).release());
}

py::tuple Texts(const char* const* texts) {
  py::list list;
  while (texts && *texts) list.append(Text(*texts++));
  return py::tuple(list);
}

[[noreturn]] void RefuseLibrary(const py::str& why) {
  PyErr_SetObject(PyExc_OSError, why.ptr());
  throw PythonError();
}

// GCC's OpenMP hangs in a forked child unless the forking thread has let its team go.
void PauseOpenMpBeforeForks(void* library) {
  using Pause = int (*)(int kind);
  static auto& runtimes = *new std::set<Pause>;
  const auto pause = reinterpret_cast<Pause>(dlsym(library, "omp_pause_resource_all"));
  if (!pause) return;
  const auto pause_all = [] {
    constexpr int kSoftly = 1;
    for (Pause pause : runtimes) pause(kSoftly);
  };
  if (runtimes.empty()) pthread_atfork(pause_all, nullptr, nullptr);
  runtimes.insert(pause);
}

py::list OpenLibrary(const py::bytes& path) {
  // Never closed: outputs, compiled graphs and threads may outlive any handle to it.
  void* handle = dlopen(std::string(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) RefuseLibrary(Text(dlerror()));
  using Entry = const CustomopLibrary* (*)(const CustomopHost*);
  const auto entry = reinterpret_cast<Entry>(dlsym(handle, "customop_library"));
  if (!entry) RefuseLibrary("none of its sources includes customop/extension.h or customop/abi.h");
  const CustomopLibrary& library = *entry(&kHost);
  if (library.version > CUSTOMOP_ABI_VERSION) {
    RefuseLibrary(py::str("it needs version {} of customop's ABI, and this customop has version {};"
                          " upgrade customop")
                      .format(library.version, CUSTOMOP_ABI_VERSION));
  }
  if (library.error) RefuseLibrary(Text(library.error));
  PauseOpenMpBeforeForks(handle);
  using Introduce = void (*)(const CustomopPython*);
  if (auto introduce = reinterpret_cast<Introduce>(dlsym(handle, "customop_python"))) {
    introduce(&kPython);
  }

  const auto bound = [&](const CustomopFunction& function) {
    return function.run ? py::cast(Function{function, &library}) : py::none();
  };
  using namespace py::literals;
  py::list declarations;
  for (const CustomopOp* op = library.ops; op; op = op->next) {
    declarations.append(
        py::dict("name"_a = Text(op->name ? op->name : ""), "order"_a = op->order,
                 "inputs"_a = Texts(op->inputs), "outputs"_a = Texts(op->outputs),
                 "attrs"_a = Texts(op->attrs), "inplace"_a = Texts(op->inplace),
                 "kernel"_a = bound(op->kernel), "infer_shape"_a = bound(op->infer_shape),
                 "infer_dtype"_a = bound(op->infer_dtype),
                 "cuda"_a = static_cast<bool>(library.flags & CUSTOMOP_BUILT_WITH_CUDA)));
  }
  declarations.attr("reverse")();
  return declarations;
}

std::map<std::string, bool> CpuFeatures() {
#ifdef __x86_64__
#define CUSTOMOP_ROW_(macro, name) {name, static_cast<bool>(__builtin_cpu_supports(name))},
  return {CUSTOMOP_CPU_FEATURES(CUSTOMOP_ROW_)};
#undef CUSTOMOP_ROW_
#else
  return {};
#endif
}

int CpuLevel() {
  const std::vector<std::vector<const char*>> levels = {
      {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"},
      {"avx", "avx2", "bmi", "bmi2", "fma"},
      {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}};
  const auto features = CpuFeatures();
  if (features.empty()) return 0;
  int level = 1;
  for (const auto& needs : levels) {
    for (const char* need : needs) {
      if (!features.at(need)) return level;
    }
    ++level;
  }
  return level;
}

}  // namespace

void BindLibraries(py::module_& module) {
  py::class_<Function>(module, "Function", py::module_local())
      .def_property_readonly("params",
                             [](const Function& function) -> py::object {
                               if (!function.params) return py::none();
                               return py::cast(std::vector<uint32_t>(
                                   function.params, function.params + function.num_params));
                             })
      .def("infer", &Infer);
  module.def("open_library", &OpenLibrary);
  module.def("report_faults", &ReportFaults);
  module.def("cpu_features", &CpuFeatures);
  module.def("cpu_level", &CpuLevel);

  py::dict dtypes, attr_types;
#define CUSTOMOP_ROW_(constant, code, name, bytes) dtypes[name] = code;
  CUSTOMOP_DTYPES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
#define CUSTOMOP_ROW_(code, Type) attr_types[#Type] = static_cast<int>(code);
  CUSTOMOP_ATTR_TYPES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
  module.attr("DTYPES") = dtypes;
  module.attr("ATTR_TYPES") = attr_types;
  module.attr("CPU_NEEDS_PREFIX") = py::bytes(CUSTOMOP_CPU_NEEDS_PREFIX);
  module.attr("PYTHON_PREFIX") = py::bytes(CUSTOMOP_PYTHON_PREFIX);
#define CUSTOMOP_EXPORT_(name) module.attr(#name) = static_cast<int>(CUSTOMOP_##name)
  CUSTOMOP_EXPORT_(ABI_VERSION);
  CUSTOMOP_EXPORT_(SHAPE);
  CUSTOMOP_EXPORT_(DTYPE);
  CUSTOMOP_EXPORT_(TENSOR);
  CUSTOMOP_EXPORT_(OUTPUT);
  CUSTOMOP_EXPORT_(LIST);
  CUSTOMOP_EXPORT_(OPTIONAL);
#undef CUSTOMOP_EXPORT_
}

}  // namespace customop::runtime
