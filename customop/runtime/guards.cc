#include "guards.h"

namespace customop::runtime {
namespace {

std::string Text(const Owned& text) {
  const Owned bytes = Own(PyUnicode_AsEncodedString(text.get(), "utf-8", "backslashreplace"));
  return std::string(PyBytes_AS_STRING(bytes.get()), PyBytes_GET_SIZE(bytes.get()));
}

// reprlib keeps it short, and copes with a __repr__ that raises.
std::string Show(PyObject* value) {
  const Owned reprlib = Own(PyImport_ImportModule("reprlib"));
  const Owned shortener = Own(PyObject_CallMethod(reprlib.get(), "Repr", nullptr));
  const Owned length = Own(PyLong_FromLong(100));
  for (const char* limit : {"maxstring", "maxother"}) {
    if (PyObject_SetAttrString(shortener.get(), limit, length.get()) < 0) throw PythonError();
  }
  const Owned text(PyObject_CallMethod(shortener.get(), "repr", "(O)", value));
  if (text) return Text(text);
  TakeFailure();
  return std::string("a ") + Py_TYPE(value)->tp_name;
}

std::string Address(const void* object) { return Text(Own(PyUnicode_FromFormat("%p", object))); }

int VisitHeld(const Owned& held, visitproc visit, void* arg) {
  Py_VISIT(held.get());
  return 0;
}

int VisitHeld(const ExactValue& held, visitproc visit, void* arg) { return held.Visit(visit, arg); }

int VisitHeld(const void*, visitproc, void*) { return 0; }

// The guard holds if `predicate(held, value)` does.
template <class Held, class Predicate>
std::unique_ptr<LeafGuard> MakeGuard(std::string description, Held held, Predicate predicate) {
  struct Guard final : LeafGuard {
    Guard(Held held, Predicate predicate) : held(std::move(held)), predicate(predicate) {}
    bool Holds(PyObject* value) const override { return predicate(held, value); }
    int Visit(visitproc visit, void* arg) const override { return VisitHeld(held, visit, arg); }
    Held held;
    Predicate predicate;
  };
  auto guard = std::make_unique<Guard>(std::move(held), predicate);
  guard->description = std::move(description);
  return guard;
}

// What Traverse tells of its progress. `check` wants none of it.
struct Silent {
  void Executed() {}
  void Failed(const LeafGuard*, PyObject*, Owned) {}
  void Below(const Access&) {}
};

struct Verbose : GuardDebugInfo {
  void Executed() { ++guards_executed; }
  void Failed(const LeafGuard* guard, PyObject* value, Owned error) {
    if (guard) code_parts = Hold(guard->code_parts.get());
    why = guard ? guard->Describe() + " failed: got " + Show(value) : "cannot be read";
    if (error) why += (guard ? ", which raised " : ": ") + Show(error.get());
  }
  void Below(const Access& access) { path.insert(0, access.Spell()); }
};

}  // namespace

Owned TakeFailure() {
  if (!PyErr_Occurred()) return nullptr;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw PythonError();
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Owned(error);
}

std::string LeafGuard::Describe() const {
  if (PyTuple_GET_SIZE(code_parts.get()) == 0) return description;
  const Owned separator = Own(PyUnicode_FromString(" and "));
  return Text(Own(PyUnicode_Join(separator.get(), code_parts.get())));
}

std::unique_ptr<LeafGuard> TypeMatch(const void* type) {
  return MakeGuard("the type is at " + Address(type), type,
                   [](const void* held, PyObject* value) { return Py_TYPE(value) == held; });
}

std::unique_ptr<LeafGuard> TypeMatch(PyTypeObject* type) {
  return MakeGuard(std::string("the type is ") + type->tp_name,
                   Hold(reinterpret_cast<PyObject*>(type)), [](const Owned& held, PyObject* value) {
                     return reinterpret_cast<PyObject*>(Py_TYPE(value)) == held.get();
                   });
}

std::unique_ptr<LeafGuard> IdMatch(const void* object) {
  return MakeGuard("is at " + Address(object), object,
                   [](const void* held, PyObject* value) { return value == held; });
}

std::unique_ptr<LeafGuard> EqualsMatch(PyObject* expected) {
  ExactValue exact(expected);
  return MakeGuard("equals " + Show(expected), std::move(exact),
                   [](const ExactValue& held, PyObject* value) { return held.Matches(value); });
}

std::unique_ptr<LeafGuard> LambdaGuard(PyObject* predicate) {
  return MakeGuard("satisfies " + Show(predicate), Hold(predicate),
                   [](const Owned& held, PyObject* value) {
                     const Owned verdict(PyObject_CallOneArg(held.get(), value));
                     return verdict && PyObject_IsTrue(verdict.get()) > 0;
                   });
}

Access::Access(bool is_attribute, PyObject* key) : is_attribute_(is_attribute), exact_key_(key) {
  Py_INCREF(key);
  // A type's cache of attributes serves only interned names.
  if (is_attribute) PyUnicode_InternInPlace(&key);
  key_.reset(key);
  if (PyLong_CheckExact(key)) index_ = PyNumber_AsSsize_t(key, nullptr);
}

Owned Access::From(PyObject* value) const {
  if (is_attribute_) return Owned(PyObject_GetAttr(value, key_.get()));
  if (index_ >= 0 && (PyTuple_CheckExact(value) || PyList_CheckExact(value)) &&
      index_ < PySequence_Fast_GET_SIZE(value)) {
    return Hold(PySequence_Fast_GET_ITEM(value, index_));
  }
  return Owned(PyObject_GetItem(value, key_.get()));
}

bool Access::Is(bool is_attribute, PyObject* key) const {
  if (is_attribute == is_attribute_ && exact_key_.Matches(key)) return true;
  TakeFailure();
  return false;
}

std::string Access::Key() const { return is_attribute_ ? Text(key_) : Show(key_.get()); }

std::string Access::Spell() const { return is_attribute_ ? "." + Key() : "[" + Key() + "]"; }

int Access::Visit(visitproc visit, void* arg) const {
  Py_VISIT(key_.get());
  return exact_key_.Visit(visit, arg);
}

int GuardAccessor::Visit(visitproc visit, void* arg) const {
  Py_VISIT(manager.object.get());
  return access.Visit(visit, arg);
}

const GuardAccessor* GuardManager::Find(bool is_attribute, PyObject* key) const {
  for (size_t i = 0; i < accessors_.size(); ++i) {
    if (accessors_[i]->access.Is(is_attribute, key)) return accessors_[i].value;
  }
  return nullptr;
}

std::unique_ptr<GuardManager> GuardManager::NewChild() const {
  if (depth_ == kDeepestGuard) {
    PyErr_Format(PyExc_ValueError, "guards can nest at most %d deep", kDeepestGuard);
    throw PythonError();
  }
  return std::make_unique<GuardManager>(depth_ + 1);
}

int GuardManager::Visit(visitproc visit, void* arg) const {
  for (const auto& guard : guards_) Py_VISIT(guard.object.get());
  for (const auto& accessor : accessors_) Py_VISIT(accessor.object.get());
  return 0;
}

void GuardManager::Clear() {
  // Dropping a part may run Python, which must find the lists whole.
  const auto guards = std::move(guards_);
  const auto accessors = std::move(accessors_);
}

// By index, since a guard may run Python, which may add to this manager. Nothing is ever removed.
template <class Witness>
bool GuardManager::Traverse(PyObject* value, Witness& witness) const {
  for (size_t i = 0; i < guards_.size(); ++i) {
    witness.Executed();
    if (guards_[i]->Holds(value)) continue;
    Owned error = TakeFailure();
    witness.Failed(guards_[i].value, value, std::move(error));
    return false;
  }
  for (size_t i = 0; i < accessors_.size(); ++i) {
    const GuardAccessor& accessor = *accessors_[i].value;
    if (const Owned part = accessor.access.From(value)) {
      if (accessor.manager->Traverse(part.get(), witness)) continue;
    } else {
      witness.Failed(nullptr, value, TakeFailure());
    }
    witness.Below(accessor.access);
    return false;
  }
  return true;
}

bool GuardManager::Check(PyObject* value) const {
  Silent witness;
  return Traverse(value, witness);
}

GuardDebugInfo GuardManager::CheckVerbose(PyObject* value) const {
  Verbose witness;
  witness.result = Traverse(value, witness);
  return std::move(witness);
}

std::string GuardManager::Tree(const std::string& indent) const {
  std::string lines;
  for (size_t i = 0; i < guards_.size(); ++i) lines += "\n" + indent + guards_[i]->Describe();
  for (size_t i = 0; i < accessors_.size(); ++i) {
    const GuardAccessor& accessor = *accessors_[i].value;
    lines += "\n" + indent + accessor.access.Spell() + accessor.manager->Tree(indent + "  ");
  }
  return lines;
}

}  // namespace customop::runtime
