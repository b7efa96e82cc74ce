// MIOpen's callers have no plans, so each thread keeps those of its latest calls.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>
#include <unordered_map>

namespace kernels::miopen {

/// Remembers what `plan_anew` gave for each key. It takes no lock.
template <class Key, auto plan_anew>
class PlanCache {
 public:
  using Value = std::invoke_result_t<decltype(plan_anew), const Key&>;

  static std::shared_ptr<const Value> find_or_plan(const Key& key) {
    if (is_destroyed) return std::make_shared<const Value>(plan_anew(key));
    thread_local PlanCache cache;
    auto& plans = cache.plans_;
    if (const auto found = plans.find(key); found != plans.end()) return found->second;
    // Planning takes microseconds, which is too little to track the use of each plan for.
    if (plans.size() == capacity) plans.clear();
    return plans.emplace(key, std::make_shared<const Value>(plan_anew(key))).first->second;
  }

  ~PlanCache() { is_destroyed = true; }

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const {
      static_assert(std::has_unique_object_representations_v<Key>);
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&key), sizeof key});
    }
  };

  static constexpr std::size_t capacity = 256;
  /// A static object's destructor may still make a call after the thread's cache is gone.
  static inline thread_local bool is_destroyed = false;

  std::unordered_map<Key, std::shared_ptr<const Value>, Hash> plans_;
};

}  // namespace kernels::miopen
