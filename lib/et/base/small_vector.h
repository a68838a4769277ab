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

// A vector of trivial values that stores up to 16 bytes of them without allocating. Most nodes have
// one or two tensors, and allocating those lists would take a fifth of a static check's time.
// Boost's small_vector would make users of the installed headers depend on Boost.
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
        capacity_(std::exchange(other.capacity_, kInlineCapacity)) {}
  SmallVector& operator=(SmallVector other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~SmallVector() {
    if (capacity_ > kInlineCapacity) delete[] items_.heap;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return capacity_ > kInlineCapacity ? items_.heap : items_.local.data(); }
  const T* data() const { return capacity_ > kInlineCapacity ? items_.heap : items_.local.data(); }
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
    if (count > capacity_) MoveToHeap(count);
  }
  void push_back(T value) {
    if (size_ == capacity_) MoveToHeap(2 * std::size_t{capacity_});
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
  void EraseIf(const Predicate& predicate) {
    size_ = static_cast<std::uint32_t>(std::remove_if(begin(), end(), predicate) - begin());
  }

 private:
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  static constexpr std::uint32_t kInlineCapacity = 16 / sizeof(T);

  union Items {
    std::array<T, kInlineCapacity> local;
    T* heap;
  };

  [[gnu::noinline]] void MoveToHeap(std::size_t capacity) {
    T* const heap = new T[capacity];
    std::copy(begin(), end(), heap);
    if (capacity_ > kInlineCapacity) delete[] items_.heap;
    items_.heap = heap;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  Items items_{};
  std::uint32_t size_ = 0;  // Limits::node_bytes keeps every list's length within 32 bits.
  std::uint32_t capacity_ = kInlineCapacity;
};

}  // namespace et
