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

template <class Predicate>
std::shared_ptr<LeafGuard> MakeGuard(std::string description, Predicate predicate) {
  struct Guard final : LeafGuard {
    explicit Guard(Predicate predicate) : predicate(std::move(predicate)) {}
    bool Holds(PyObject* value) const override { return predicate(value); }
    Predicate predicate;
  };
  auto guard = std::make_shared<Guard>(std::move(predicate));
  guard->description = std::move(description);
  return guard;
}

// What Traverse tells of its progress. `check` wants none of it.
struct Silent {
  void Executed() {}
  void Failed(const std::shared_ptr<LeafGuard>&, PyObject*, Owned) {}
  void Below(const Access&) {}
};

struct Verbose : GuardDebugInfo {
  void Executed() { ++guards_executed; }
  void Failed(const std::shared_ptr<LeafGuard>& failed, PyObject* value, Owned error) {
    guard = failed;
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

std::shared_ptr<LeafGuard> TypeMatch(const void* type) {
  return MakeGuard("the type is at " + Address(type),
                   [type](PyObject* value) { return Py_TYPE(value) == type; });
}

std::shared_ptr<LeafGuard> TypeMatch(PyTypeObject* type) {
  return MakeGuard(std::string("the type is ") + type->tp_name,
                   [held = Hold(reinterpret_cast<PyObject*>(type))](PyObject* value) {
                     return reinterpret_cast<PyObject*>(Py_TYPE(value)) == held.get();
                   });
}

std::shared_ptr<LeafGuard> IdMatch(const void* object) {
  return MakeGuard("is at " + Address(object),
                   [object](PyObject* value) { return value == object; });
}

std::shared_ptr<LeafGuard> EqualsMatch(PyObject* expected) {
  ExactValue exact(expected);
  return MakeGuard("equals " + Show(expected),
                   [exact = std::move(exact)](PyObject* value) { return exact.Matches(value); });
}

std::shared_ptr<LeafGuard> LambdaGuard(PyObject* predicate) {
  return MakeGuard("satisfies " + Show(predicate), [predicate = Hold(predicate)](PyObject* value) {
    const Owned verdict(PyObject_CallOneArg(predicate.get(), value));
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

GuardAccessor::GuardAccessor(Access access, int depth)
    : access(std::move(access)), manager(std::make_shared<GuardManager>(depth)) {}

std::shared_ptr<GuardManager> GuardManager::Child(bool is_attribute, PyObject* key) {
  for (size_t i = 0; i < accessors_.size(); ++i) {
    if (accessors_[i]->access.Is(is_attribute, key)) return accessors_[i]->manager;
  }
  if (depth_ == kDeepestGuard) {
    PyErr_Format(PyExc_ValueError, "guards can nest at most %d deep", kDeepestGuard);
    throw PythonError();
  }
  Access access(is_attribute, key);
  if (is_attribute) {
    accessors_.push_back(std::make_shared<GetAttrGuardAccessor>(std::move(access), depth_ + 1));
  } else {
    accessors_.push_back(std::make_shared<GetItemGuardAccessor>(std::move(access), depth_ + 1));
  }
  return accessors_.back()->manager;
}

// By index, since a guard may run Python, which may add to this manager. Nothing is ever removed.
template <class Witness>
bool GuardManager::Traverse(PyObject* value, Witness& witness) const {
  for (size_t i = 0; i < guards_.size(); ++i) {
    witness.Executed();
    if (guards_[i]->Holds(value)) continue;
    Owned error = TakeFailure();
    witness.Failed(guards_[i], value, std::move(error));
    return false;
  }
  for (size_t i = 0; i < accessors_.size(); ++i) {
    const GuardAccessor& accessor = *accessors_[i];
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
    const GuardAccessor& accessor = *accessors_[i];
    lines += "\n" + indent + accessor.access.Spell() + accessor.manager->Tree(indent + "  ");
  }
  return lines;
}

}  // namespace customop::runtime
