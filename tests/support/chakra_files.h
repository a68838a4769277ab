#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Chakra's bytes by the format's own field numbers, owing nothing to the product's writer.
namespace et::wire {

inline std::string Varint(std::uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7U) bytes += static_cast<char>(value | 128U);
  return bytes + static_cast<char>(value);
}
inline std::string Number(std::uint64_t field, std::uint64_t value) {
  return Varint(field * 8) + Varint(value);
}
inline std::string Record(const std::string& bytes) { return Varint(bytes.size()) + bytes; }
inline std::string Text(std::uint64_t field, const std::string& bytes) {
  return Varint((field * 8) + 2) + Record(bytes);
}

inline constexpr int kInt32 = 7, kInt64 = 9, kUInt64 = 13, kBool = 27;
inline std::string Attr(const std::string& name, int type, std::uint64_t value) {
  return Text(10, Text(1, name) + Number(type, value));
}

inline std::string Header() { return Record(Text(1, "0.0.4")); }

inline std::string Node(int id, int type, const std::vector<int>& after,
                        const std::string& attributes) {
  std::string bytes = Number(1, id) + Text(2, "n" + std::to_string(id)) + Number(3, type);
  for (const int other : after) bytes += Number(5, other);
  return Record(bytes + attributes);
}

inline std::string OnGpu() { return Attr("is_cpu_op", kBool, 0); }

inline std::string Compute(int id, const std::vector<int>& after = {}) {
  return Node(id, 4, after,
              OnGpu() + Attr("num_ops", kInt64, 1000) + Attr("tensor_size", kUInt64, 80));
}

// An all-reduce, unless `type` says otherwise.
inline std::string Collective(int id, const std::vector<int>& after = {}, int bytes = 64,
                              const std::string& group = "0", int type = 0) {
  return Node(id, 7, after,
              OnGpu() + Attr("comm_type", kInt64, type) + Attr("comm_size", kInt64, bytes) +
                  Text(10, Text(1, "pg_name") + Text(29, group)));
}

inline std::string Transfer(int id, bool sends, int peer, const std::vector<int>& after = {},
                            int tag = 0) {
  return Node(id, sends ? 5 : 6, after,
              OnGpu() + Attr("comm_size", kInt64, 64) +
                  Attr(sends ? "comm_dst" : "comm_src", kInt32, peer) +
                  Attr("comm_tag", kInt32, tag));
}

}  // namespace et::wire
