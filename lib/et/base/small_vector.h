#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace et {

// A vector of plain values that holds the first 16 bytes of them in itself. Most nodes have a
// tensor or two, and allocating their lists took a fifth of a static check. Boost's would make
// users of the installed headers need Boost.
template <typename T>
  requires std::is_trivial_v<T>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  SmallVector(std::size_t count, T value) { assign(count, value); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    std::copy(first, last, std::back_inserter(*this));
  }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  SmallVector(const SmallVector& other) {
    reserve(other.size_);
    for (const T value : other) data()[size_++] = value;
  }
  SmallVector(SmallVector&& other) noexcept
      : items_(other.items_),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, kWithin)) {}
  SmallVector& operator=(SmallVector other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~SmallVector() {
    if (capacity_ > kWithin) delete[] items_.outside;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return capacity_ > kWithin ? items_.outside : items_.within.data(); }
  const T* data() const { return capacity_ > kWithin ? items_.outside : items_.within.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }
  const T& at(std::size_t index) const {
    if (index >= size_) throw std::out_of_range("SmallVector::at");
    return data()[index];
  }
  const T& front() const { return *data(); }
  const T& back() const { return data()[size_ - 1]; }
  bool operator==(const SmallVector& other) const { return std::ranges::equal(*this, other); }

  void reserve(std::size_t count) {
    if (count > capacity_) MoveOutside(count);
  }
  void push_back(T value) {
    if (size_ == capacity_) MoveOutside(2 * std::size_t{capacity_});
    data()[size_++] = value;
  }
  void resize(std::size_t count, T value = {}) {
    reserve(count);
    while (size_ < count) data()[size_++] = value;
    size_ = static_cast<std::uint32_t>(count);
  }
  void assign(std::size_t count, T value) {
    clear();
    resize(count, value);
  }
  void clear() { size_ = 0; }
  template <typename Predicate>
  void EraseIf(const Predicate& holds) {
    size_ = static_cast<std::uint32_t>(std::remove_if(begin(), end(), holds) - begin());
  }

 private:
  static constexpr std::uint32_t kWithin = 16 / sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  union Items {
    std::array<T, kWithin> within;
    T* outside;
  };

  [[gnu::noinline]] void MoveOutside(std::size_t capacity) {
    T* const outside = new T[capacity];
    std::copy(begin(), end(), outside);
    if (capacity_ > kWithin) delete[] items_.outside;
    items_.outside = outside;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  Items items_{};
  std::uint32_t size_ = 0;  // The limit on a node's size keeps it within 32 bits.
  std::uint32_t capacity_ = kWithin;
};

}  // namespace et
