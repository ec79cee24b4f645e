// A tree of checks on a Python object. A manager holds the checks on one value, and accessors
// that lead from it to the managers of its attributes and items.
#pragma once

#include <string>

#include "guard_values.h"

namespace customop::runtime {

// After a step that failed, clears Python's error, and gives it if there was one.
// Throws for one that must not be swallowed, such as KeyboardInterrupt.
Owned TakeFailure();

// Each part of a tree is owned by its own Python object, so that the garbage collector sees every
// reference. `Visit` is a part's tp_traverse.
template <class T>
struct Part {
  T* operator->() const { return value; }

  Owned object;
  T* value;
};

class LeafGuard {
 public:
  virtual ~LeafGuard() = default;
  // May leave Python's error set when it fails.
  virtual bool Holds(PyObject* value) const = 0;
  virtual int Visit(visitproc visit, void* arg) const = 0;
  // In its author's words, if there are any.
  std::string Describe() const;

  std::string description;
  // The author's words, as a tuple of strings.
  Owned code_parts;
};

// An address is only compared, never followed.
std::unique_ptr<LeafGuard> TypeMatch(const void* type);
std::unique_ptr<LeafGuard> TypeMatch(PyTypeObject* type);
std::unique_ptr<LeafGuard> IdMatch(const void* object);
std::unique_ptr<LeafGuard> EqualsMatch(PyObject* value);
std::unique_ptr<LeafGuard> LambdaGuard(PyObject* predicate);

// One step from a value to an attribute or item of it.
class Access {
 public:
  Access(bool is_attribute, PyObject* key);

  // Null, with Python's error set, if there is no such part.
  Owned From(PyObject* value) const;
  bool Is(bool is_attribute, PyObject* key) const;
  std::string Key() const;
  // As in source code: `.name` or `[key]`.
  std::string Spell() const;
  int Visit(visitproc visit, void* arg) const;

 private:
  bool is_attribute_;
  Owned key_;
  ExactValue exact_key_;
  // The key, if it is an int that can index a tuple or list from the front; otherwise -1.
  Py_ssize_t index_ = -1;
};

class GuardManager;

struct GuardAccessor {
  GuardAccessor(Access access, Part<GuardManager> manager)
      : access(std::move(access)), manager(std::move(manager)) {}
  virtual ~GuardAccessor() = default;
  int Visit(visitproc visit, void* arg) const;

  Access access;
  Part<GuardManager> manager;
};
struct GetAttrGuardAccessor final : GuardAccessor {
  using GuardAccessor::GuardAccessor;
};
struct GetItemGuardAccessor final : GuardAccessor {
  using GuardAccessor::GuardAccessor;
};

struct GuardDebugInfo {
  bool result = false;
  int guards_executed = 0;
  // Where the check failed, as accesses from the root; why; and the guard's code parts, if any.
  std::string path;
  std::string why;
  Owned code_parts;
};

class GuardManager {
 public:
  explicit GuardManager(int depth = 0) : depth_(depth) {}
  virtual ~GuardManager() = default;
  GuardManager(const GuardManager&) = delete;

  void Add(Part<LeafGuard> guard) { guards_.push_back(std::move(guard)); }
  void Add(Part<GuardAccessor> accessor) { accessors_.push_back(std::move(accessor)); }
  // Null if there is no accessor for this key.
  const GuardAccessor* Find(bool is_attribute, PyObject* key) const;
  std::unique_ptr<GuardManager> NewChild() const;

  int Visit(visitproc visit, void* arg) const;
  // Only for the garbage collector. Other parts never change, so any cycle passes through a
  // manager.
  void Clear();

  bool Check(PyObject* value) const;
  GuardDebugInfo CheckVerbose(PyObject* value) const;
  // A line for each guard and accessor below this manager.
  std::string Tree(const std::string& indent = "  ") const;

  const auto& guards() const { return guards_; }
  const auto& accessors() const { return accessors_; }

 private:
  template <class Witness>
  bool Traverse(PyObject* value, Witness& witness) const;

  int depth_;
  std::vector<Part<LeafGuard>> guards_;
  std::vector<Part<GuardAccessor>> accessors_;
};

struct RootGuardManager final : GuardManager {};

}  // namespace customop::runtime
