#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <utility>

namespace limn {

/// A map that tracks which entry was used least recently. Its owner decides when to evict, because
/// only the owner knows whether the device may still be using an entry. A reference to a value
/// stays valid until that entry is evicted.
template <class Key, class Value>
class LruCache {
 public:
  size_t size() const { return entries_.size(); }

  /// Returns null if the key is absent, and otherwise marks its entry as the most recently used.
  Value* find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  /// The key must be absent.
  Value& insert(const Key& key, Value value) {
    entries_.emplace_front(key, std::move(value));
    index_.emplace(key, entries_.begin());
    return entries_.front().second;
  }

  /// The cache must not be empty.
  const Value& least_recently_used() const { return entries_.back().second; }

  /// Evicts the least recently used entries until at most `count` are left.
  void shrink_to(size_t count) {
    for (; size() > count; entries_.pop_back()) index_.erase(entries_.back().first);
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;

  Entries entries_;  ///< The most recently used entry comes first.
  std::map<Key, typename Entries::iterator> index_;
};

}  // namespace limn
