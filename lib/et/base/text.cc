#include "et/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace et {
namespace {

template <typename Number>
std::string FormatNumbers(std::span<const Number> numbers) {
  constexpr std::size_t kShown = 16;
  if (numbers.size() <= kShown) return fmt::format("[{}]", fmt::join(numbers, ", "));
  return fmt::format("[{}, ..., {}]", fmt::join(numbers.first(kShown - 2), ", "), numbers.back());
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (character == '\n') {
      printable += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      printable += fmt::format("\\x{:02x}", byte);
    } else {
      printable += character;
    }
  }
  return printable;
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    // Not std::tolower, which follows the locale: in Turkish, I has another lower case.
    if (character >= 'A' && character <= 'Z') {
      character = static_cast<char>(character - 'A' + 'a');
    }
  }
  return lower;
}

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string Counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string FormatBytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  while (size >= 1024) {
    size /= 1024;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}iB", size, prefixes.front());
}

std::string FormatList(std::span<const std::int64_t> numbers) { return FormatNumbers(numbers); }
std::string FormatList(std::span<const int> numbers) { return FormatNumbers(numbers); }

std::string FormatFlops(std::int64_t flops) {
  auto amount = static_cast<double>(flops);
  std::size_t thousands = 0;
  while (amount >= 999.5) {
    amount /= 1000;
    ++thousands;
  }
  constexpr auto kPrefixes = std::to_array({"", "k", "M", "G", "T", "P", "E"});
  return fmt::format("{:.3g} {}FLOP", amount, kPrefixes.at(thousands));
}

}  // namespace et
